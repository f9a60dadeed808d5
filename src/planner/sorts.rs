//! Replaces a stock sort, and the merge above it.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

use super::Plan;
use super::placement::Placer;
use crate::operators::GpuSortExec;

pub fn place(plan: &Plan, sort: &SortExec, placer: &Placer) -> Result<Option<Plan>> {
    if sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())? {
        return Ok(None); // It only passes its input on.
    }
    let placed = match placer.objection(sort.input().as_ref(), sort.fetch())? {
        Some(reason) => Err(reason),
        None => GpuSortExec::replacing(sort, placer.settings())?,
    };
    let gpu: Plan = match placed {
        Ok(gpu) => Arc::new(gpu),
        Err(reason) => return placer.leave_on_cpu(Arc::clone(plan), &reason).map(Some),
    };
    // A sort with one output reads all of its input's partitions itself.
    match sort.input().downcast_ref::<CoalescePartitionsExec>() {
        Some(coalesce) if coalesce.fetch().is_none() && !sort.preserve_partitioning() => {
            replace_children_if_necessary(gpu, vec![Arc::clone(coalesce.input())]).map(Some)
        }
        _ => Ok(Some(gpu)),
    }
}

/// One sort of all partitions in place of a sort of each and their merge.
pub fn absorb_merge(merge: &SortPreservingMergeExec) -> Result<Option<Plan>> {
    fn merged(plan: &Plan, fetch: Option<usize>) -> Result<Option<Plan>> {
        if let Some(sort) = plan.downcast_ref::<GpuSortExec>() {
            return Ok(sort.merged(fetch)?.map(|sort| Arc::new(sort) as Plan));
        }
        let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return Ok(None) };
        let input = merged(projection.input(), fetch)?;
        input.map(|input| replace_children_if_necessary(Arc::clone(plan), vec![input])).transpose()
    }
    // The sort may lack a key that is constant within each partition but not across them.
    match merged(merge.input(), merge.fetch())? {
        Some(plan) if plan.equivalence_properties().ordering_satisfy(merge.expr().clone())? => {
            Ok(Some(plan))
        }
        _ => Ok(None),
    }
}
