//! Under a LIMIT, DataFusion makes the sort below a window keep only the rows that the first results
//! need. It keeps too few for windows that stand on one another and for a `lag` that it has turned
//! into a `lead`, and it does so for several sorted streams that no merge then reads in order.
//! DataFusion 56 mends the first of these.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{LimitEffect, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{
    ExecutionPlanProperties, WindowExpr, replace_children_if_necessary,
};

use super::stock_window::standard_of;
use crate::corrections::rules::Plan;

pub fn push_past_windows(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if !config.optimizer.enable_window_limits {
        return Ok(plan);
    }
    let visit = |plan: Plan| {
        let skip = plan.downcast_ref().map_or(0, GlobalLimitExec::skip);
        let is_limit =
            plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>() || is_merge(&plan);
        let rows = plan.fetch().filter(|_| is_limit).and_then(|fetch| fetch.checked_add(skip));
        let demand = |rows| Demand { rows, merge_keys: 0, is_of_a_window: false };
        let limited = rows.map(|rows| pass_down(&plan, demand(rows))).transpose()?.flatten();
        Ok(limited.map_or(Transformed::no(plan), Transformed::yes))
    };
    plan.transform_down(visit).data()
}

/// What is read of each partition of a plan.
#[derive(Clone, Copy)]
struct Demand {
    rows: usize,
    /// The number of keys by which the partitions are merged before the limit.
    merge_keys: usize,
    is_of_a_window: bool,
}

fn is_merge(plan: &Plan) -> bool {
    plan.is::<SortPreservingMergeExec>() || plan.is::<CoalescePartitionsExec>()
}

/// `plan` with a limit on the sort below its windows, if it has them and they allow one.
fn limit(plan: &Plan, mut demand: Demand) -> Result<Option<Plan>> {
    let sorts = plan.is::<SortExec>() || plan.is::<SortPreservingMergeExec>();
    if sorts && demand.is_of_a_window {
        return Ok(plan.with_fetch(Some(demand.rows.min(plan.fetch().unwrap_or(usize::MAX)))));
    }
    if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        // The partitions of a top-k share one bound, past which each may have gaps. Only a merge
        // in the order of the window never reads that far.
        let is_in_order = plan.output_partitioning().partition_count() == 1
            || demand.merge_keys >= window.window_expr()[0].partition_by().len();
        let needs =
            window.window_expr().iter().map(|function| rows_needed(function.as_ref(), demand.rows));
        let most = needs.collect::<Option<Vec<_>>>().and_then(|needs| needs.into_iter().max());
        let Some(rows) = most.filter(|_| is_in_order) else { return Ok(None) };
        demand = Demand { rows, is_of_a_window: true, ..demand };
    } else if !plan.is::<ProjectionExec>() && !is_merge(plan) {
        return Ok(None);
    }
    pass_down(plan, demand)
}

fn pass_down(plan: &Plan, mut demand: Demand) -> Result<Option<Plan>> {
    if is_merge(plan) {
        let merge = plan.downcast_ref::<SortPreservingMergeExec>();
        demand.merge_keys = merge.map_or(0, |merge| merge.expr().len());
    }
    let input = limit(plan.children()[0], demand)?;
    input.map(|input| replace_children_if_necessary(Arc::clone(plan), vec![input])).transpose()
}

/// How many rows the first `results` of `function` depend on, if that is known.
fn rows_needed(function: &dyn WindowExpr, results: usize) -> Option<usize> {
    let frame =
        Some(function.get_window_frame()).filter(|it| it.units == WindowFrameUnits::Rows)?;
    let rows = match frame.end_bound {
        WindowFrameBound::Following(ScalarValue::UInt64(Some(n))) => {
            results.checked_add(n as usize)?
        }
        WindowFrameBound::Following(_) => return None,
        _ => results,
    };
    let rows = match standard_of(function).map_or(LimitEffect::None, |it| it.limit_effect()) {
        LimitEffect::None => rows,
        LimitEffect::Relative(ahead) => rows.checked_add(ahead)?,
        LimitEffect::Absolute(least) => rows.max(least),
        LimitEffect::Unknown => return None,
    };
    // A top-k multiplies its limit, which must not overflow.
    u32::try_from(rows).is_ok().then_some(rows)
}
