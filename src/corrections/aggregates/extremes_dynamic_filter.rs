//! A query whose aggregates are all `min` or `max` tells its scan to skip the rows that cannot
//! improve them. DataFusion's filter leaves out an aggregate of an expression, and one that has met
//! only nulls, so the scan skips rows that those need. It also takes -0 for +0. Version 56 mends the
//! case of the expression.
//!
//! Here the filter stays only for a lone aggregate that is not of floats.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, lit};
use datafusion::physical_plan::aggregates::AggregateExec;

use super::one_zero::holds_floats;
use crate::corrections::rules::{PhysicalRule, Plan, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    PhysicalRule("detach_extremes_filter", detach_filters)
        .add(builder, Position::After("FilterPushdown(Post)"));
}

/// Gives each such aggregate a new filter to update, so that the scan's stays true for all rows.
fn detach_filters(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |node: Plan| {
        let aggregate = node.downcast_ref::<AggregateExec>().filter(|it| !has_sound_filter(it));
        let Some((aggregate, filter)) =
            aggregate.and_then(|it| Some((it, node.dynamic_expressions_produced().pop()?)))
        else {
            return Ok(Transformed::no(node));
        };
        let columns = filter.children().into_iter().cloned().collect();
        let unread = Arc::new(DynamicFilterPhysicalExpr::new(columns, lit(true)));
        Ok(Transformed::yes(Arc::new(aggregate.clone().with_dynamic_filter_expr(unread)?) as Plan))
    };
    plan.transform_up(visit).data()
}

fn has_sound_filter(aggregate: &AggregateExec) -> bool {
    let [call] = aggregate.aggr_expr() else { return false };
    !holds_floats(call.field().data_type())
}
