//! The physical optimizer rule. It runs late and from the leaves up, and may meet its own output.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::config_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::partial_sort::PartialSortExec;
use datafusion::physical_plan::sorts::partitioned_topk::PartitionedTopKExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

use super::placement::Placer;
use super::{GpuOptions, Placement};
use crate::error::Error;
use crate::operators::{GpuSortExec, OnCpuExec};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub struct GpuRule;

impl GpuRule {
    pub const NAME: &str = "GpuPlacement";
}

impl PhysicalOptimizerRule for GpuRule {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let Some(options) = config.extensions.get::<GpuOptions>() else {
            return config_err!(
                "the gpu. options are gone: with_config() replaced them, so call with_gpu() after it"
            );
        };
        if options.placement == Placement::Never {
            return Ok(plan);
        }
        let placer = Placer(options);
        let visit = |plan: Plan| {
            Ok(rewrite(&plan, &placer)?.map_or(Transformed::no(plan), Transformed::yes))
        };
        plan.transform_up(visit).data()
    }
}

fn rewrite(plan: &Plan, placer: &Placer) -> Result<Option<Plan>> {
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        place_sort(plan, sort, placer)
    } else if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() {
        absorb_merge(merge)
    } else if let Some(note) = plan.downcast_ref::<OnCpuExec>() {
        Ok(Some(Arc::clone(&note.input))) // From an earlier pass; its input has been placed anew.
    } else if let Some(work) = cpu_only_work(plan) {
        let reason = Error::Unsupported(format!("{work} have no GPU operator"));
        placer.leave_on_cpu(Arc::clone(plan), &reason).map(Some)
    } else {
        Ok(None)
    }
}

fn place_sort(plan: &Plan, sort: &SortExec, placer: &Placer) -> Result<Option<Plan>> {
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
fn absorb_merge(merge: &SortPreservingMergeExec) -> Result<Option<Plan>> {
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

/// The kind of sorting work that `plan` does, if no GPU operator can take it.
fn cpu_only_work(plan: &Plan) -> Option<&'static str> {
    if plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>() {
        return Some("windows");
    }
    if plan.is::<PartialSortExec>() || plan.is::<PartitionedTopKExec>() {
        return Some("partial sorts");
    }
    let mut functions = plan.downcast_ref::<AggregateExec>()?.aggr_expr().iter();
    let sorts = functions.any(|function| {
        !function.order_bys().is_empty()
            || matches!(function.fun().name(), "median" | "percentile_cont")
    });
    sorts.then_some("medians and ordered aggregates")
}
