//! For `GROUP BY k ORDER BY max(x) LIMIT n` and `SELECT DISTINCT x ORDER BY x LIMIT n`, DataFusion
//! keeps only the best groups so far. It finds the sort's key by name, so it does that even below a
//! window, or a projection that gives the name to another value. And it compares floats as IEEE 754
//! does, so a NaN displaces any group, and as a key it equals nothing; version 56 does that too.
//!
//! Here a GROUP BY keeps all its groups unless its own column is the key, and it has no floats.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::corrections::rules::{PhysicalRule, Plan, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    PhysicalRule("keep_needed_groups", |plan, _| keep_needed_groups(plan, None).data())
        .add(builder, Position::After("LimitAggregation"));
}

/// `key` is the column of `plan` by which only its first rows are wanted, if there is one.
fn keep_needed_groups(plan: Plan, key: Option<usize>) -> Result<Transformed<Plan>> {
    let index_of = |expr: &PhysicalExprRef| expr.downcast_ref().map(Column::index);
    let (mut corrected, mut key_below) = (None, None);
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        key_below = sort.fetch().and(index_of(&sort.expr().first().expr));
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        key_below = key.and_then(|key| index_of(&projection.expr()[key].expr));
    } else if plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>() {
        key_below = key;
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>()
        && aggregate.limit_options().is_some_and(|limit| limit.descending().is_some())
    {
        // Such a GROUP BY ranks by its last column, which is its aggregate or its only key.
        let schema = plan.schema();
        let has_floats = schema.fields().iter().any(|field| field.data_type().is_floating());
        if has_floats || key != Some(schema.fields().len() - 1) {
            corrected = Some(Arc::new(aggregate.with_new_limit_options(None)) as Plan);
        } else if aggregate.mode().input_mode() == AggregateInputMode::Partial {
            key_below = key;
        }
    }
    let plan = corrected.map_or(Transformed::no(plan), Transformed::yes);
    plan.transform_data(|plan| plan.map_children(|child| keep_needed_groups(child, key_below)))
}
