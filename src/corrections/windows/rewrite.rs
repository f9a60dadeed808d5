//! Rewrites the calls of a logical window.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// If `plan` is a window, lets `change` alter each call and say whether it did. Results keep their
/// names.
pub fn rewrite_calls(
    plan: LogicalPlan,
    mut change: impl FnMut(&mut WindowFunction) -> bool,
) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let mut visit = |mut expr| {
        let is_changed = match &mut expr {
            Expr::WindowFunction(call) => change(call),
            _ => false,
        };
        Ok(Transformed::new_transformed(expr, is_changed))
    };
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(&mut visit)?.update_data(|expr| name.restore(expr)))
    })
}
