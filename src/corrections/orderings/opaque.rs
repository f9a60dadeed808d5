//! The identity function `opaque`, which hides from the optimizer that a value is ordered or unique.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("reveal_opaque_in_filters", reveal_in_filter)
        .add_to_optimizer(builder, Position::After("push_down_filter"));
}

/// A filter that was pushed through a projection can prune files only by the bare value.
fn reveal_in_filter(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Filter(_)) {
        return Ok(Transformed::no(plan));
    }
    let reveal = |expr| match expr {
        Expr::ScalarFunction(mut call) if call.func.inner().is::<Opaque>() => {
            Ok(Transformed::yes(call.args.remove(0)))
        }
        other => Ok(Transformed::no(other)),
    };
    plan.map_expressions(|predicate| predicate.transform_up(reveal))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Opaque(Signature);

impl Opaque {
    pub fn wrap(value: Expr) -> Expr {
        ScalarUDF::from(Opaque::default()).call(vec![value])
    }
}

impl Default for Opaque {
    fn default() -> Self {
        Opaque(Signature::any(1, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Opaque {
    fn name(&self) -> &str {
        "opaque"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.remove(0))
    }
}
