//! Replaces a stock sort, and the merge above it.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

use super::placement::{Choice, Placer};
use super::regions::streams_one_input;
use super::{Plan, only_coalesces, past};
use crate::operators::{GpuExec, Settings, Sort};

/// `path` leads from the root to where `plan` stands.
pub fn place(plan: &Plan, sort: &SortExec, path: &[Plan], placer: &Placer) -> Result<Option<Plan>> {
    if sort.input().equivalence_properties().ordering_satisfy(sort.expr().clone())? {
        return Ok(None); // It only passes its input on.
    }
    let uncoalesced = match sort.input().downcast_ref::<CoalescePartitionsExec>() {
        // A sort with one output reads all of its input's partitions itself.
        Some(coalesce) if coalesce.fetch().is_none() && !sort.preserve_partitioning() => {
            coalesce.input()
        }
        _ => sort.input(),
    };
    let gpu = match Sort::replacing(sort, uncoalesced)? {
        Ok(gpu) => gpu,
        Err(reason) => return placer.leave_on_cpu(plan, reason.to_string(), None).map(Some),
    };
    let parent = path.iter().rev().skip(1).find(|above| !above.is::<ProjectionExec>());
    let is_merged = parent.is_some_and(|parent| parent.is::<SortPreservingMergeExec>());
    let sinks = if is_merged { 1 } else { plan.output_partitioning().partition_count() };
    // Rows that are on the device already are sorted there, however few they are thought to be.
    let choice = match GpuExec::sink(&past(uncoalesced, streams_one_input)) {
        Some(below) => {
            Choice::Gpu(Settings { required: placer.settings().required, ..below.settings.clone() })
        }
        None => placer.judge(vec![gpu.plan.step()], uncoalesced, sinks)?,
    };
    match choice {
        Choice::Gpu(settings) => Ok(Some(GpuExec::plan(gpu, settings))),
        Choice::Cpu { reason, outrun } => placer.leave_on_cpu(plan, reason, outrun).map(Some),
    }
}

/// DataFusion sorts each input of a union by itself, and merges them on one core. If `merge` does that,
/// and the GPU should sort all those rows, this gives one sort of the union in its place.
pub fn of_union(merge: &SortPreservingMergeExec, placer: &Placer) -> Result<Option<Plan>> {
    if merge.fetch().is_some()
        || !past(merge.input(), |plan| plan.is::<ProjectionExec>()).is::<UnionExec>()
    {
        return Ok(None);
    }
    let unsorted = without_sorts(merge.input())?;
    if Arc::ptr_eq(&unsorted, merge.input()) {
        return Ok(None);
    }
    let sort = SortExec::new(merge.expr().clone(), Arc::clone(&unsorted));
    let Ok(gpu) = Sort::replacing(&sort, &unsorted)? else { return Ok(None) };
    let Choice::Gpu(settings) = placer.judge(vec![gpu.plan.step()], &unsorted, 1)? else {
        return Ok(None);
    };
    Ok(Some(GpuExec::plan(gpu, settings)))
}

/// `plan` without the sorts of all rows at the top of its unions' inputs.
fn without_sorts(plan: &Plan) -> Result<Plan> {
    if plan.is::<SortExec>() && plan.fetch().is_none() {
        return Ok(past(plan.children()[0], only_coalesces));
    } else if !plan.is::<UnionExec>() && !plan.is::<ProjectionExec>() {
        return Ok(Arc::clone(plan));
    }
    let inputs = plan.children().into_iter().map(without_sorts).collect::<Result<_>>()?;
    replace_children_if_necessary(Arc::clone(plan), inputs)
}

/// One sort of all partitions in place of a sort of each and their merge.
pub fn absorb_merge(merge: &SortPreservingMergeExec) -> Result<Option<Plan>> {
    fn merged(plan: &Plan, fetch: Option<usize>) -> Result<Option<Plan>> {
        if let Some((sort, settings)) = GpuExec::parts::<Sort>(plan) {
            return Ok(sort.merged(fetch)?.map(|sort| GpuExec::plan(sort, settings.clone())));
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
