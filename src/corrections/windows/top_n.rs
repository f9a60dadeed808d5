//! With `enable_window_topn`, DataFusion drops the rows that a filter on a rank would, before the
//! window. It does so even if another function of that window needs them, if a projection has moved
//! the columns, or if -0 and +0 tie for the last rank. It loses the filter's LIMIT, and panics
//! on `< 1`. DataFusion 56 mends all of these but the tie.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::window_topn::WindowTopN;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, WindowExpr};

use super::call::is_builtin;
use super::{WindowCall, signed_zero};
use crate::corrections::rules::Plan;

/// Applies DataFusion's rule, unless it would go wrong anywhere in `plan`.
pub fn where_sound(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let is_trap = |plan: &Plan| plan.downcast_ref().map_or(Ok(false), is_trap);
    if !config.optimizer.enable_window_topn || plan.exists(is_trap)? {
        return Ok(plan);
    }
    WindowTopN::new().optimize(plan, config)
}

fn is_trap(filter: &FilterExec) -> Result<bool> {
    let Some((column, keeps_none)) = bounded_column(filter) else { return Ok(false) };
    let (mut below, mut is_moved) = (filter.input(), false);
    while below.is::<ProjectionExec>() || below.is::<RepartitionExec>() {
        if let Some(projection) = below.downcast_ref::<ProjectionExec>() {
            let source = projection.expr().get(column).and_then(|item| item.expr.downcast_ref());
            is_moved |= source.map(Column::index) != Some(column);
        }
        below = below.children()[0];
    }
    let Some(window) = below.downcast_ref::<BoundedWindowAggExec>() else { return Ok(false) };
    let first = &window.window_expr()[0];
    let (partition_by, order_by) = (first.partition_by(), first.order_by());
    let splits_peers = signed_zero::splits_peers(order_by, &window.input().schema())?;
    let needs_only_first_rows = |function: &Arc<dyn WindowExpr>| {
        let call = WindowCall::of(function.as_ref()).filter(|call| is_builtin(&call.callee));
        let is_ranking = call.is_some_and(|call| match call.callee.name() {
            "rank" | "dense_rank" => !splits_peers,
            name => name == "row_number",
        });
        is_ranking && (function.partition_by(), function.order_by()) == (partition_by, order_by)
    };
    let keys = partition_by.iter().cloned().map(PhysicalSortExpr::new_default);
    let distinct_keys =
        LexOrdering::new(keys.chain(order_by.iter().cloned())).map_or(0, |it| it.len());
    Ok(keeps_none
        || is_moved
        || filter.fetch().is_some()
        || distinct_keys <= partition_by.len()
        || !window.window_expr().iter().all(needs_only_first_rows))
}

/// The column that `filter` compares with a literal, and whether it must be less than 1.
fn bounded_column(filter: &FilterExec) -> Option<(usize, bool)> {
    let comparison = filter.predicate().downcast_ref::<BinaryExpr>()?;
    let sides = [comparison.left(), comparison.right()];
    let column = sides.iter().find_map(|side| side.downcast_ref::<Column>())?;
    let bound = sides.iter().find_map(|side| side.downcast_ref::<Literal>())?.value();
    let is_one = ScalarValue::new_one(&bound.data_type()).is_ok_and(|one| one == *bound);
    Some((column.index(), is_one && matches!(comparison.op(), Operator::Lt | Operator::Gt)))
}
