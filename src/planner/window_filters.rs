//! A physical window does not reveal its FILTER, so this logical rule moves it into the argument:
//! `sum(x) FILTER (WHERE p)` becomes `sum(CASE WHEN p THEN x END)`, the same for any aggregate that
//! skips nulls.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, when};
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
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr.transform_down(inline)?.update_data(|expr| name.restore(expr)))
        })
    }
}

fn inline(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::WindowFunction(call) = &mut expr
        && call.params.filter.is_some()
        && SKIP_NULLS.contains(&call.fun.name())
        && is_builtin(&call.fun)
        && let Some(value) = call.params.args.first_mut()
        && let Some(condition) = call.params.filter.take()
    {
        *value = when(*condition, value.clone()).end()?;
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}
