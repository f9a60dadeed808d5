//! For `GROUP BY k ORDER BY max(x) LIMIT n` and `SELECT DISTINCT x ORDER BY x LIMIT n`, DataFusion
//! keeps only the best groups so far. It compares their floats as IEEE 754 does, so a NaN displaces
//! any group, and as a key it equals nothing. Version 56 does the same. Here a GROUP BY keeps all
//! its groups if its key or its result is a float.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::aggregates::AggregateExec;

use crate::corrections::rules::{PhysicalRule, Plan, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    PhysicalRule("keep_all_float_groups", keep_all_groups)
        .add(builder, Position::After("LimitAggregation"));
}

fn keep_all_groups(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let visit = |node: Plan| {
        let has_floats = || node.schema().fields().iter().any(|it| it.data_type().is_floating());
        let keeps_the_best = |aggregate: &&AggregateExec| {
            aggregate.limit_options().is_some_and(|limit| limit.descending().is_some())
        };
        Ok(match node.downcast_ref::<AggregateExec>().filter(keeps_the_best) {
            Some(aggregate) if has_floats() => {
                Transformed::yes(Arc::new(aggregate.with_new_limit_options(None)) as Plan)
            }
            _ => Transformed::no(node),
        })
    };
    plan.transform_up(visit).data()
}
