//! DataFusion moves a filter's casts and arithmetic ahead of the conditions that guard them. It then takes
//! the parts that the first condition shares with others out of the filter, and computes them for all rows.
//!
//! Here `true` stands first while that rule runs, so nothing is taken out.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, lit};

use super::fallible::can_fail;
use super::has;
use crate::corrections::rules::{LogicalRule, Position};

pub fn install(builder: &mut SessionStateBuilder) {
    let rule = "common_sub_expression_eliminate";
    LogicalRule("add_leading_true", add_true).add_to_optimizer(builder, Position::Before(rule));
    LogicalRule("remove_leading_true", remove_true)
        .add_to_optimizer(builder, Position::After(rule));
}

fn add_true(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
    let [first, _, ..] = split_conjunction(&filter.predicate)[..] else {
        return Ok(Transformed::no(plan));
    };
    // A condition that calls a function is never moved ahead, and is worth computing only once.
    let calls = has(first, |part| matches!(part, Expr::ScalarFunction(_)));
    if calls || !can_fail(first, filter.input.schema()) {
        return Ok(Transformed::no(plan));
    }
    with_predicate(filter, lit(true).and(filter.predicate.clone()))
}

fn remove_true(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Filter(filter) = &plan
        && let Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) = &filter.predicate
        && **left == lit(true)
    {
        return with_predicate(filter, Expr::clone(right));
    }
    Ok(Transformed::no(plan))
}

fn with_predicate(filter: &Filter, predicate: Expr) -> Result<Transformed<LogicalPlan>> {
    let filter = Filter::try_new(predicate, Arc::clone(&filter.input))?;
    Ok(Transformed::yes(LogicalPlan::Filter(filter)))
}
