//! DataFusion computes the parts of a nested loop join's filter that read only one side below the join,
//! for all rows. It does so even within a `CASE` or a lambda, which is evaluated for some rows only.
//!
//! Here a plan with such a filter is spared that step.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::expressions::CaseExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{HigherOrderFunctionExpr, PhysicalExprRef};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::projection::remove_unnecessary_projections;

use crate::corrections::rules::{PhysicalRule, Plan};

pub fn install(builder: &mut SessionStateBuilder) {
    PhysicalRule("ProjectionPushdown", push_projections).replace(builder);
}

fn push_projections(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    match plan.exists(would_lose_a_guard)? {
        true => plan.transform_down(remove_unnecessary_projections).data(),
        false => ProjectionPushdown::new().optimize(plan, config),
    }
}

fn would_lose_a_guard(plan: &Plan) -> Result<bool> {
    let Some(filter) = plan.downcast_ref().and_then(NestedLoopJoinExec::filter) else {
        return Ok(false);
    };
    // A part is moved as a whole, unless it reads both sides or is volatile.
    let is_taken_apart = |part: &PhysicalExprRef| {
        let columns = collect_columns(part);
        let mut sides = columns.iter().map(|it| filter.column_indices()[it.index()].side);
        sides.next().is_some_and(|first| sides.any(|side| side != first)) || is_volatile(part)
    };
    filter.expression().exists(|part| {
        Ok((part.is::<CaseExpr>() || part.is::<HigherOrderFunctionExpr>()) && is_taken_apart(part))
    })
}
