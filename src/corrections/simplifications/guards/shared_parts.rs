//! DataFusion moves a filter's casts and arithmetic ahead of the conditions that guard them. It then takes
//! the parts that the first condition shares with others out of the filter, and computes them for all rows.
//!
//! Here `true` stands first while that rule runs, so nothing is taken out.
//!
//! DataFusion also turns `(p AND x) OR (q AND x)` into `x AND (p OR q)`, where `x` stands first and is taken
//! out in the same way. Outside a filter or a join, an `x` that can fail is hidden from that step.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, lit};

use super::fallible::can_fail;
use super::has;
use crate::corrections::rules::{LogicalRule, Position};
use crate::corrections::simplifications::mend::{Scope, mend_expressions};
use crate::corrections::simplifications::verbatim::verbatim;

pub fn install(builder: &mut SessionStateBuilder) {
    let rule = "common_sub_expression_eliminate";
    LogicalRule("add_leading_true", add_true).add_to_optimizer(builder, Position::Before(rule));
    LogicalRule("remove_leading_true", remove_true)
        .add_to_optimizer(builder, Position::After(rule));
    LogicalRule("keep_shared_operands", keep_shared_operands)
        .add_to_optimizer(builder, Position::Before("simplify_expressions"));
}

fn keep_shared_operands(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Projection, Sort, Window};
    match plan {
        Aggregate(_) | Projection(_) | Sort(_) | Window(_) => {
            mend_expressions(plan, &[hide_shared])
        }
        _ => Ok(Transformed::no(plan)),
    }
}

fn hide_shared(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) = expr else { return None };
    let (operands, others) = (split_conjunction(left), split_conjunction(right));
    let (first, later) = operands.split_first()?;
    let must_stay = |it: &Expr| others.contains(&it) && can_fail(it, scope.schema());
    if !later.iter().copied().any(must_stay) {
        return None;
    }
    let later = later.iter().map(|&it| if must_stay(it) { verbatim(it) } else { it.clone() });
    Some(conjunction([Expr::clone(first)].into_iter().chain(later))?.or(Expr::clone(right)))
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
