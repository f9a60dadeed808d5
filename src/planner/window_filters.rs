//! A physical window does not reveal its FILTER, so this logical rule moves it into the argument:
//! `sum(x) FILTER (WHERE p)` becomes `sum(only_if(p, x))`, the same for any aggregate that skips
//! nulls. Not a CASE, which might equal another call's argument: DataFusion cannot plan equal calls.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, ScalarUDF};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{GpuOptions, Placement};
use crate::operators::{OnlyIf, is_builtin};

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
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_down(inline)?.update_data(|expr| name.restore(expr)))
        })
    }
}

fn inline(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::WindowFunction(call) = &mut expr
        // A constant condition would be folded away, and might leave equal calls.
        && call.params.filter.as_ref().is_some_and(|condition| condition.any_column_refs())
        && SKIP_NULLS.contains(&call.fun.name())
        && is_builtin(&call.fun)
        && let Some(value) = call.params.args.first_mut()
        && let Some(condition) = call.params.filter.take()
    {
        *value = ScalarUDF::from(OnlyIf::default()).call(vec![*condition, value.clone()]);
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}
