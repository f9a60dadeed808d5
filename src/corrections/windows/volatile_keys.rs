//! DataFusion evaluates a window's key once to sort and again to find partitions and peers. A
//! volatile key differs each time, so its partitions fall apart. DataFusion 56 does the same.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};

use super::call::rewrite_calls;

/// Has a projection below a window compute its volatile keys.
pub fn draw_once(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let (mut keys, name) = (Vec::<Expr>::new(), |number: usize| format!("__window_key_{number}"));
    let rewritten = rewrite_calls(plan, |call| {
        let order_by = call.params.order_by.iter_mut().map(|key| &mut key.expr);
        let all = call.params.partition_by.iter_mut().chain(order_by);
        let mut is_changed = false;
        for key in all.filter(|key| key.is_volatile()) {
            // The calls of one window share their keys, and so their draws.
            let number = keys.iter().position(|known| known == key).unwrap_or_else(|| {
                keys.push(key.clone());
                keys.len() - 1
            });
            (*key, is_changed) = (ident(name(number)), true);
        }
        is_changed
    })?;
    let window = match rewritten.data {
        LogicalPlan::Window(window) if rewritten.transformed => window,
        other => return Ok(Transformed::no(other)),
    };
    let inputs = window.input.schema().columns().into_iter().map(Expr::Column);
    let keys = keys.into_iter().enumerate().map(|(number, key)| key.alias(name(number)));
    let drawn = LogicalPlanBuilder::from(Arc::clone(&window.input)).project(inputs.chain(keys))?;
    let outputs = window.schema.columns().into_iter().map(Expr::Column);
    drawn.window(window.window_expr)?.project(outputs)?.build().map(Transformed::yes)
}
