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
use super::chains::past_links;
use super::placement::{Choice, Placer};
use crate::operators::{GpuSortExec, settings_of};

/// `path` leads from the root to where `plan` stands.
pub fn place(plan: &Plan, sort: &SortExec, path: &[Plan], placer: &Placer) -> Result<Option<Plan>> {
    if sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())? {
        return Ok(None); // It only passes its input on.
    }
    let gpu = match GpuSortExec::replacing(sort, placer.settings())? {
        Ok(gpu) => gpu,
        Err(reason) => return placer.leave_on_cpu(plan, reason.to_string(), None).map(Some),
    };
    let uncoalesced = match sort.input().downcast_ref::<CoalescePartitionsExec>() {
        // A sort with one output reads all of its input's partitions itself.
        Some(coalesce) if coalesce.fetch().is_none() && !sort.preserve_partitioning() => {
            coalesce.input()
        }
        _ => sort.input(),
    };
    let parent = path.iter().rev().skip(1).find(|above| !above.is::<ProjectionExec>());
    let is_merged = parent.is_some_and(|parent| parent.is::<SortPreservingMergeExec>());
    let sinks = if is_merged { 1 } else { plan.output_partitioning().partition_count() };
    let choice = match settings_of(&past_links(uncoalesced)) {
        Some(chain) => Choice::Gpu(chain.clone()),
        None => placer.judge(vec![gpu.step()], uncoalesced, sinks)?,
    };
    match choice {
        Choice::Gpu(settings) => {
            let gpu = Arc::new(gpu.with_settings(settings));
            replace_children_if_necessary(gpu, vec![Arc::clone(uncoalesced)]).map(Some)
        }
        Choice::Cpu { reason, outrun } => placer.leave_on_cpu(plan, reason, outrun).map(Some),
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
