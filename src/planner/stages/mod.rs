//! Placement in a cluster, where one process cuts a plan into stages and others run them.

mod jobs;
mod joins_and_groups;
mod needs;
mod outputs;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;

pub use self::jobs::{Weigher, width_of};
pub use self::outputs::{place_output, place_shuffle};
use super::placement::Placer;
use super::rules::GpuRule;
use super::session::Rule;
use super::{GpuOptions, Placement, Plan, SessionStateBuilderExt, array_sorts, groups};
use crate::corrections::windows::STAND_INS;
use crate::corrections::{correct_cpu_joins, correct_cpu_sorts};

/// `rules` with no GPU in them, and with `rule` where windows and groups were placed. `None` if they
/// never were.
pub fn in_place_of_gpu(rules: &[Rule], rule: Rule) -> Option<Vec<Rule>> {
    let mut rules = rules.to_vec();
    *rules.iter_mut().find(|rule| rule.name() == GpuRule::Early.name())? = rule;
    // The process that runs a window corrects it, since stand-ins cannot be sent.
    rules.retain(|rule| ![GpuRule::Late.name(), STAND_INS].contains(&rule.name()));
    Some(rules)
}

/// If `plan` ends a GROUP BY that is better done on whole groups than by merging partial results:
/// the stage that reads its rows.
pub fn of_whole_groups<'a>(plan: &'a Plan, config: &ConfigOptions) -> Option<&'a AggregateExec> {
    let first = groups::first_stage(plan).filter(|first| !first.group_expr().has_grouping_set())?;
    // The partial result of the others is one row.
    let keeps_rows = first.aggr_expr().iter().any(|function| {
        matches!(
            function.fun().name(),
            "median"
                | "percentile_cont"
                | "percentile_disc"
                | "mode"
                | "array_agg"
                | "string_agg"
                | "nth_value"
        )
    });
    let is_wanted = match config.extensions.get::<GpuOptions>()?.placement {
        Placement::Never => false,
        Placement::Auto => groups::sorts(first) && keeps_rows,
        _ => groups::sorts(first),
    };
    is_wanted.then_some(first)
}

/// Optimizes windows and groups as they come from the physical planner, and leaves the rest of
/// placement to [`place_stage`].
pub fn place_windows_and_groups(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let optimizer = SessionStateBuilder::new().with_gpu().physical_optimizers().take();
    let rules = optimizer.into_iter().flat_map(|optimizer| optimizer.rules);
    let mut rules = rules.filter(|rule| rule.name() != GpuRule::Late.name());
    rules.try_fold(plan, |plan, rule| rule.optimize(plan, config))
}

/// Places the operators of a plan that is already optimized, as far as those above them allow.
pub fn place_stage(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let options = config.extensions.get::<GpuOptions>();
    let Some(options) = options.filter(|options| options.placement != Placement::Never) else {
        return correct_cpu_sorts(plan).and_then(correct_cpu_joins);
    };
    let placer = Placer { options, config };
    let plan = joins_and_groups::place(&plan, &placer)?;
    let visit = |plan: Plan| {
        let place = |projection| array_sorts::place(projection, &placer);
        let placed = plan.downcast_ref().map(place).transpose()?.flatten();
        Ok(placed.map_or(Transformed::no(Arc::clone(&plan)), Transformed::yes))
    };
    GpuRule::Late.optimize(plan.transform_up(visit).data()?, config)
}
