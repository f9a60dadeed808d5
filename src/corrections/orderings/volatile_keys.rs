//! DataFusion's sorts evaluate a key several times for each row, and a volatile key differs each
//! time, so `ORDER BY random() LIMIT k` favours the first rows. Here a projection draws it once.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, ident};

use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    LogicalRule("draw_volatile_keys_once", draw_once).add_to_analyzer(builder, Position::Last);
}

fn draw_once(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let mut sort = match plan {
        LogicalPlan::Sort(sort) if sort.expr.iter().any(|key| key.expr.is_volatile()) => sort,
        other => return Ok(Transformed::no(other)),
    };
    let columns: Vec<_> = sort.input.schema().columns().into_iter().map(Expr::Column).collect();
    let mut with_keys = columns.clone();
    for key in sort.expr.iter_mut().filter(|key| key.expr.is_volatile()) {
        let name = format!("__sort_key_{}", with_keys.len());
        with_keys.push(std::mem::replace(&mut key.expr, ident(&name)).alias(name));
    }
    let input = Arc::new(LogicalPlan::Projection(Projection::try_new(with_keys, sort.input)?));
    let sort = Arc::new(LogicalPlan::Sort(Sort { input, ..sort }));
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns, sort)?)))
}
