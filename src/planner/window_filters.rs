//! A physical window does not reveal its FILTER, so this logical rule moves it into the argument:
//! `sum(x) FILTER (WHERE p)` becomes `sum(only_if(p, x))`, the same for any aggregate that skips
//! nulls. Not a CASE, which might equal another call's argument: DataFusion cannot plan equal calls.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Volatility, create_udf,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{GpuOptions, Placement};
use crate::operators::is_builtin;

const SKIP_NULLS: [&str; 15] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "var",
    "var_pop",
    "stddev",
    "stddev_pop",
    "bool_and",
    "bool_or",
    "bit_and",
    "bit_or",
    "bit_xor",
    "string_agg",
];

#[derive(Debug)]
pub struct InlineWindowFilters;

impl OptimizerRule for InlineWindowFilters {
    fn name(&self) -> &str {
        "gpu_inline_window_filters"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let placement =
            config.options().extensions.get::<GpuOptions>().map(|options| options.placement);
        if !matches!(plan, LogicalPlan::Window(_)) || placement == Some(Placement::Never) {
            return Ok(Transformed::no(plan));
        }
        let (names, schema) = (NamePreserver::new(&plan), Arc::clone(plan.schema()));
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_down(|expr| inline(expr, &schema))?
                .update_data(|expr| name.restore(expr)))
        })
    }
}

fn inline(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::WindowFunction(call) = &mut expr
        // A constant condition would be folded away, and might leave equal calls.
        && call.params.filter.as_ref().is_some_and(|condition| condition.any_column_refs())
        && SKIP_NULLS.contains(&call.fun.name())
        && is_builtin(&call.fun)
        && let Some(value) = call.params.args.first_mut()
        && let Some(condition) = call.params.filter.take()
    {
        let value_type = value.get_type(schema)?;
        let types = vec![DataType::Boolean, value_type.clone()];
        let function =
            create_udf("only_if", types, value_type, Volatility::Immutable, Arc::new(only_if));
        *value = function.call(vec![*condition, value.clone()]);
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

/// The second argument where the first is true, and null elsewhere.
fn only_if(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let arrays = ColumnarValue::values_to_arrays(arguments)?;
    let (truth, known) = arrays[0].as_boolean().clone().into_parts();
    let valid = NullBuffer::union(Some(&NullBuffer::new(truth)), known.as_ref());
    let rows = UInt32Array::new((0..arrays[0].len() as u32).collect(), valid);
    Ok(take(&arrays[1], &rows, None)?.into())
}
