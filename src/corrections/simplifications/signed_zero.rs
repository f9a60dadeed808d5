//! `=` takes -0 for +0, but DataFusion compares bits in `IN` lists, `CASE x WHEN`, `NULLIF`, array
//! functions, dictionaries and nested values, and when it merges conditions. It also assumes that
//! equal values are alike in every way: it copies `1 / a.x > 0` to the other side of `a.x = b.x`,
//! and drops `ORDER BY x` after `x = 0`.

use std::sync::{Arc, LazyLock};

use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::utils::normalize_float_zero_scalar;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions::core::nullif::NullIfFunc;
use datafusion::functions_nested::all_default_nested_functions;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, Filter, Join, LogicalPlan, Operator, ScalarUDF, binary_expr, lit, when,
};
use datafusion::optimizer::simplify_expressions::THRESHOLD_INLINE_INLIST;

use super::mend::{Scope, is_zero, mend_expressions, value_of};
use crate::corrections::aggregates::one_zero::{ONE_ZERO, holds_floats};
use crate::corrections::rules::{LogicalRule, Position};

/// DataFusion's functions that look for their second argument in the list that is their first.
static SEARCHES: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let families = ["array_has", "array_position", "array_remove", "array_replace"];
    let mut functions = all_default_nested_functions();
    functions.retain(|it| families.iter().any(|family| it.name().starts_with(family)));
    functions
});

pub fn install(builder: &mut SessionStateBuilder) {
    // By then the simplifier has made lists of equalities, and joins have their keys.
    LogicalRule("equate_zeros", |plan, _| mend_expressions(mend_keys(plan), &[mend]))
        .add_to_optimizer(builder, Position::Before("push_down_filter"));
    LogicalRule("keep_zeros_apart", hide_equalities).add_to_optimizer(builder, Position::Last);
}

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let floats = |operand: &Expr| scope.type_of(operand).filter(holds_floats);
    let positive = |operand: &Expr| with_positive_zeros(operand, scope);
    let mended = match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.supports_propagation() => {
            let is_plain = floats(right)?.is_floating() && floats(left)?.is_floating();
            let side = |it: &Expr| match is_plain && zero_in(it).is_none() {
                true => it.clone(),
                false => positive(it),
            };
            binary_expr(side(left), *op, side(right))
        }
        Expr::InList(InList { expr: subject, list, negated }) => {
            let is_plain = floats(subject)?.is_floating();
            let becomes_equalities =
                subject.try_as_col().is_some() && list.len() <= THRESHOLD_INLINE_INLIST;
            if is_plain && becomes_equalities {
                return None;
            }
            match list.iter().map(value_of).collect::<Option<_>>().filter(|_| is_plain) {
                Some(values) => subject.clone().in_list(with_both_zeros(values)?, *negated),
                None => positive(subject).in_list(list.iter().map(positive).collect(), *negated),
            }
        }
        Expr::Case(Case { expr: Some(subject), when_then_expr, else_expr }) => {
            floats(subject)?;
            let arms = when_then_expr.iter().map(|(it, then)| (positive(it).into(), then.clone()));
            Expr::Case(Case::new(Some(positive(subject).into()), arms.collect(), else_expr.clone()))
        }
        Expr::ScalarFunction(call) if call.func.inner().is::<NullIfFunc>() => {
            let [value, other] = &call.args[..] else { return None };
            let null =
                lit(ScalarValue::try_from(floats(value).filter(|_| !value.is_volatile())?).ok()?);
            when(positive(value).eq(positive(other)), null).otherwise(value.clone()).ok()?
        }
        Expr::ScalarFunction(call) if call.name().starts_with("array_") => search(call, scope)?,
        _ => return None,
    };
    (mended != *expr).then_some(mended)
}

/// `expr` without -0. For a plain float this is `expr + 0`, which the GPU can compute.
fn with_positive_zeros(expr: &Expr, scope: &Scope) -> Expr {
    let Some(data_type) = scope.type_of(expr).filter(holds_floats) else { return expr.clone() };
    let zero = data_type.is_floating().then(|| ScalarValue::new_zero(&data_type).ok()).flatten();
    let positive = match (expr, zero.map(lit)) {
        (Expr::ScalarFunction(call), _) if call.func == *ONE_ZERO => expr.clone(),
        (Expr::BinaryExpr(BinaryExpr { op: Operator::Plus, right, .. }), Some(zero))
            if **right == zero =>
        {
            expr.clone()
        }
        (_, Some(zero)) => expr.clone() + zero,
        (_, None) => ONE_ZERO.call(vec![expr.clone()]),
    };
    value_of(&positive).map_or(positive, lit)
}

/// The value of `expr`, if that is a zero of either sign.
fn zero_in(expr: &Expr) -> Option<ScalarValue> {
    value_of(expr).filter(is_either_zero)
}

fn is_either_zero(value: &ScalarValue) -> bool {
    is_zero(&normalize_float_zero_scalar(value.clone()))
}

/// `None` if the list has no zero or both. The subject stays a column, so statistics still prune.
fn with_both_zeros(mut values: Vec<ScalarValue>) -> Option<Vec<Expr>> {
    let other = values.iter().find(|it| is_either_zero(it))?.arithmetic_negate().ok()?;
    if values.contains(&other) {
        return None;
    }
    values.push(other);
    Some(values.into_iter().map(lit).collect())
}

fn search(call: &ScalarFunction, scope: &Scope) -> Option<Expr> {
    let [list, needle, others @ ..] = &call.args[..] else { return None };
    let needle_type = scope.type_of(needle).filter(holds_floats)?;
    let is_constant = value_of(needle).is_some();
    if !SEARCHES.contains(&call.func)
        || (needle_type.is_floating() && is_constant && zero_in(needle).is_none())
    {
        return None;
    }
    let positive = with_positive_zeros(needle, scope);
    let mut searched = with_positive_zeros(list, scope);
    let returns_the_list = !call.name().contains("has") && !call.name().contains("position");
    if returns_the_list && needle_type.is_floating() && !is_constant && !list.is_volatile() {
        if positive == *needle && matches!(list, Expr::Case(_)) {
            return None;
        }
        // A search for another value leaves the list's zeros as they are.
        let is_for_zero = needle.clone().eq(lit(ScalarValue::new_zero(&needle_type).ok()?));
        searched = when(is_for_zero, searched).otherwise(list.clone()).ok()?;
    }
    Some(call.func.call([&[searched, positive], others].concat()))
}

/// Keys that are no plain columns give DataFusion nothing to infer about the columns.
fn mend_keys(plan: LogicalPlan) -> LogicalPlan {
    let LogicalPlan::Join(join) = plan else { return plan };
    let positive = |key: &Expr, side: &LogicalPlan| {
        // DataFusion cannot plan a computed key that names a column without its table.
        let key = normalize_col(key.clone(), side).unwrap_or_else(|_| key.clone());
        with_positive_zeros(&key, &Scope::over(side))
    };
    let on = join.on.iter().map(|(l, r)| (positive(l, &join.left), positive(r, &join.right)));
    LogicalPlan::Join(Join { on: on.collect(), ..join })
}

/// The physical plan takes a filter's `x = 0` for a constant, and `x = y` for one column.
fn hide_equalities(plan: LogicalPlan, _: &ConfigOptions) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
    let scope = Scope::of(&plan);
    let hidden = |condition: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
            return None;
        };
        scope.type_of(right).filter(|it| it.is_floating())?;
        if left.try_as_col().and(right.try_as_col()).is_some() {
            return Some(with_positive_zeros(left, &scope).eq(with_positive_zeros(right, &scope)));
        }
        let other = zero_in(right).filter(|_| !left.is_volatile())?.arithmetic_negate().ok()?;
        Some(condition.clone().or(binary_expr(*left.clone(), Operator::Eq, lit(other))))
    };
    let conditions = split_conjunction(&filter.predicate);
    if !conditions.iter().any(|it| hidden(it).is_some()) {
        return Ok(Transformed::no(plan));
    }
    let conditions = conditions.into_iter().map(|it| hidden(it).unwrap_or_else(|| it.clone()));
    let predicate = conjunction(conditions).unwrap_or(lit(true));
    let filter = Filter::try_new(predicate, Arc::clone(&filter.input))?;
    Ok(Transformed::yes(LogicalPlan::Filter(filter)))
}
