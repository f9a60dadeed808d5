//! A physical window does not reveal its FILTER, which the corrections and the GPU must know. So a
//! copy of it goes into the first argument: `f(x) FILTER (WHERE p)` is planned as
//! `f(filtered(x, p)) FILTER (WHERE p)`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    self, ColumnarValue, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::ScalarFunctionExpr;

use super::Expr;
use super::rewrite::rewrite_calls;

/// Gives its first argument. It is declared volatile so that no rule folds it or moves it away.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Filtered(Signature);

impl Default for Filtered {
    fn default() -> Self {
        Filtered(Signature::any(2, Volatility::Volatile))
    }
}

impl ScalarUDFImpl for Filtered {
    fn name(&self) -> &str {
        "filtered"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }
}

pub fn reveal(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    rewrite_calls(plan, |call: &mut WindowFunction| {
        let (Some(value), Some(filter)) = (call.params.args.first_mut(), &call.params.filter)
        else {
            return false;
        };
        let is_done = matches!(value, logical_expr::Expr::ScalarFunction(call) if call.func.inner().is::<Filtered>());
        if !is_done {
            *value =
                ScalarUDF::from(Filtered::default()).call(vec![value.clone(), *filter.clone()]);
        }
        !is_done
    })
}

/// The `arguments` that reveal `filter`, for a window expression that is made without a logical plan.
pub fn with_filter(arguments: &[Expr], filter: Option<&Expr>, input: &Schema) -> Result<Vec<Expr>> {
    let mut arguments = arguments.to_vec();
    if let (Some(value), Some(filter)) = (arguments.first_mut(), filter) {
        let (function, parts) = (Filtered::default().into(), [&*value, filter].map(Arc::clone));
        let call =
            ScalarFunctionExpr::try_new(Arc::new(function), parts.into(), input, Arc::default());
        *value = Arc::new(call?);
    }
    Ok(arguments)
}

/// The arguments as they were written, and the filter that they revealed.
pub fn split(mut arguments: Vec<Expr>) -> (Vec<Expr>, Option<Expr>) {
    let first = arguments.first().map(AsRef::as_ref);
    let Some(call) = first.and_then(ScalarFunctionExpr::try_downcast_func::<Filtered>) else {
        return (arguments, None);
    };
    let [value, filter] = [0, 1].map(|position| Arc::clone(&call.args()[position]));
    arguments[0] = value;
    (arguments, Some(filter))
}
