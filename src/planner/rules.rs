//! The two physical optimizer rules. Each works from the leaves up, and may meet its own output.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::config_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::sorts::partial_sort::PartialSortExec;
use datafusion::physical_plan::sorts::partitioned_topk::PartitionedTopKExec;

use super::placement::Placer;
use super::{
    Candidate, GpuOptions, Placement, Plan, array_sorts, expressions, groups, sorts, windows,
};
use crate::error::Error;
use crate::operators::{OnCpuExec, SegmentedExec, Shape};

#[derive(Clone, Copy, Debug)]
pub enum GpuRule {
    /// Takes windows and groups before any sort or repartition is put below them. DataFusion then
    /// fits the operators above to what the GPU operator declares.
    Early,
    /// Takes sorts once their limits and dynamic filters are wired, and notes what stayed behind.
    Late,
}

impl PhysicalOptimizerRule for GpuRule {
    fn name(&self) -> &str {
        match self {
            GpuRule::Early => "GpuWindowsAndGroups",
            GpuRule::Late => "GpuSorts",
        }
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
        let rewrite = match self {
            GpuRule::Early => early,
            GpuRule::Late => late,
        };
        let visit = |plan: Plan| {
            Ok(rewrite(&plan, &Placer(options))?.map_or(Transformed::no(plan), Transformed::yes))
        };
        let placed = plan.transform_up(visit).data()?;
        match self {
            GpuRule::Early => Ok(placed),
            GpuRule::Late => expressions::place(placed),
        }
    }
}

fn early(plan: &Plan, placer: &Placer) -> Result<Option<Plan>> {
    if let Some(filter) = plan.downcast_ref() {
        return windows::absorb_filter(filter);
    }
    if let Some(projection) = plan.downcast_ref() {
        return array_sorts::place(projection, placer);
    }
    let is_wanted = |first: &&AggregateExec| {
        groups::sorts(first)
            || (placer.0.placement != Placement::Auto && groups::has_float_extremes(first))
    };
    let groups = || groups::first_stage(plan).filter(is_wanted).map(groups::candidate);
    let Some(candidate) = windows::candidate(plan).or_else(groups) else { return Ok(None) };
    Ok(place(candidate, placer)?.ok().map(|gpu| Arc::new(gpu) as Plan))
}

fn late(plan: &Plan, placer: &Placer) -> Result<Option<Plan>> {
    if let Some(sort) = plan.downcast_ref() {
        return sorts::place(plan, sort, placer);
    }
    if let Some(merge) = plan.downcast_ref() {
        return sorts::absorb_merge(merge);
    }
    if let Some(note) = plan.downcast_ref::<OnCpuExec>() {
        return Ok(Some(Arc::clone(&note.input))); // From an earlier pass; its input has been placed anew.
    }
    let groups = || plan.downcast_ref().filter(|first| groups::sorts(first)).map(groups::candidate);
    let reason = if let Some(candidate) = windows::candidate(plan).or_else(groups) {
        let too_late = || {
            Error::Unsupported("it did not qualify when windows and groups were placed".to_string())
        };
        place(candidate, placer)?.err().unwrap_or_else(too_late)
    } else if plan.is::<PartialSortExec>() || plan.is::<PartitionedTopKExec>() {
        Error::Unsupported("the GPU has no sort of partly sorted input".to_string())
    } else if let Some(reason) = array_sorts::objection(plan, placer)? {
        reason
    } else {
        return Ok(None);
    };
    placer.leave_on_cpu(Arc::clone(plan), &reason).map(Some)
}

/// The GPU operator for `candidate`, or the reason to leave it on the CPU.
fn place(
    Candidate { query, input }: Candidate,
    placer: &Placer,
) -> Result<Result<SegmentedExec, Error>> {
    let query = match query {
        Ok(query) => query,
        Err(reason) => return Ok(Err(reason)),
    };
    let has_no_keys = matches!(query.shape, Shape::Window { .. })
        && query.ordering().iter().all(|key| key.expr.is::<Literal>());
    let gpu = SegmentedExec::try_new(query, Arc::clone(&input), placer.settings());
    if gpu.is_ok()
        && let Some(reason) = placer.objection(input.as_ref(), None)?
    {
        return Ok(Err(reason));
    }
    if has_no_keys && placer.0.placement == Placement::Auto {
        return Ok(Err(Error::Unsupported("a window with no keys needs no sort".to_string())));
    }
    Ok(gpu)
}
