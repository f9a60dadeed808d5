//! DataFusion panics or fails if an aggregate's ORDER BY names a key twice, since it drops the
//! repetition from the ordering but not from the columns. Here the plan loses it first.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::edit_calls;
use crate::corrections::rules::{LogicalRule, Position};

/// The rule comes last, since simplification can make two keys alike.
pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("drop_repeated_aggregate_keys", drop_repeated_keys)
        .add_to_optimizer(builder, Position::Last);
}

fn drop_repeated_keys(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    edit_calls(plan, |expr| {
        let Expr::AggregateFunction(call) = expr else { return Ok(false) };
        let (keys, mut seen) = (&mut call.params.order_by, Vec::new());
        let written = keys.len();
        keys.retain(|key| {
            let key = key.expr.clone().unalias_nested().data;
            let is_new = !seen.contains(&key);
            seen.push(key);
            is_new
        });
        Ok(keys.len() < written)
    })
}
