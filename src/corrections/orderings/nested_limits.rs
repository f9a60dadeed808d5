//! DataFusion protects only the outermost ORDER BY. Below a subquery's LIMIT or OFFSET it drops the
//! sort that picks the rows, pushes an outer sort in its place, or applies an outer limit before the
//! offset. Here each limit keeps its sort, and no other sort is moved across it.
//!
//! Reported in <https://github.com/apache/datafusion/issues/23534> and
//! <https://github.com/apache/datafusion/pull/25408>. DataFusion 56 mends these cases.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::forget::{Forget, ForgetExec};
use crate::corrections::rules::{PhysicalRule, Plan, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    PhysicalRule("FenceLimits", fence).add(builder, Position::Before("EnsureRequirements"));
    PhysicalRule("UnfenceLimits", unfence).add(builder, Position::After("EnsureRequirements"));
}

/// Marks each limit's sort as DataFusion marks the outermost one, and fences the limit off.
fn fence(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let fence_limit = |node: Plan| {
        let is_top_k = node.is::<SortExec>() && node.fetch().is_some();
        if !is_top_k && !node.is::<GlobalLimitExec>() {
            return Ok(Transformed::no(node));
        }
        let marked = OutputRequirements::new_add_mode().optimize(node, config)?;
        Ok(Transformed::yes(ForgetExec::over(marked, Forget::Nothing)))
    };
    plan.transform_up(fence_limit).data()
}

/// Removes the fences. DataFusion removes the marks itself.
fn unfence(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let remove = |node: Plan| match node.downcast_ref::<ForgetExec>() {
        Some(ForgetExec { forgets: Forget::Nothing, input, .. }) => {
            Ok(Transformed::yes(Plan::clone(input)))
        }
        _ => Ok(Transformed::no(node)),
    };
    plan.transform_up(remove).data()
}
