//! DataFusion panics or fails if an aggregate's ORDER BY names a key twice, since it drops the
//! repetition from the ordering but not from the columns. Here the plan loses it first.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, TryCast};

use super::edit_calls;
use crate::corrections::rules::{LogicalRule, Position};

/// The rule comes last, since simplification can make two keys alike.
pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("drop_repeated_aggregate_keys", drop_repeated_keys)
        .add_to_optimizer(builder, Position::Last);
}

fn drop_repeated_keys(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    let schema = Arc::clone(aggregate.input.schema());
    edit_calls(plan, |expr| {
        let Expr::AggregateFunction(call) = expr else { return Ok(false) };
        let (written, mut seen) = (call.params.order_by.len(), Vec::new());
        for key in std::mem::take(&mut call.params.order_by) {
            let bare = as_planned(key.expr.clone(), &schema)?;
            if !seen.contains(&bare) {
                seen.push(bare);
                call.params.order_by.push(key);
            }
        }
        Ok(seen.len() < written)
    })
}

/// `key` without the aliases and idle casts that the physical planner drops.
fn as_planned(key: Expr, schema: &DFSchema) -> Result<Expr> {
    let strip = |part: Expr| {
        Ok(match &part {
            Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. })
                if expr.get_type(schema)? == part.get_type(schema)? =>
            {
                Transformed::yes(Expr::clone(expr))
            }
            _ => Transformed::no(part),
        })
    };
    key.unalias_nested().data.transform_up(strip).data()
}
