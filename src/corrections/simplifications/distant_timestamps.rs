//! DataFusion compares a timestamp with a string or a date in nanoseconds, which end in 2262. So
//! `valid_to = '9999-12-31'` fails, although a column of microseconds holds that day.
//!
//! Here such a comparison is made in microseconds.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::{Between, Expr, binary_expr, cast};

use super::mend::{Scope, value_of};

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let coarse = |operand: &Expr| in_microseconds(operand, scope);
    let is_distant = |operand: &Expr| {
        let is_cast_literal = matches!(operand, Expr::Cast(it) if it.expr.as_literal().is_some() || matches!(*it.expr, Expr::Cast(_)));
        is_cast_literal
            && coarse(operand)
                .is_some_and(|it| value_of(&it).is_some() && value_of(operand).is_none())
    };
    match expr {
        Expr::Cast(it) if matches!(it.field.data_type(), DataType::Timestamp(unit, _) if *unit != TimeUnit::Nanosecond) => {
            is_distant(&it.expr)
                .then(|| Some(cast(coarse(&it.expr)?, it.field.data_type().clone())))?
        }
        Expr::BinaryExpr(it)
            if it.op.supports_propagation() && (is_distant(&it.left) || is_distant(&it.right)) =>
        {
            Some(binary_expr(coarse(&it.left)?, it.op, coarse(&it.right)?))
        }
        Expr::Between(Between { expr, negated, low, high })
            if is_distant(low) || is_distant(high) =>
        {
            let [expr, low, high] = [coarse(expr)?, coarse(low)?, coarse(high)?].map(Box::new);
            Some(Expr::Between(Between { expr, negated: *negated, low, high }))
        }
        Expr::InList(it) if it.list.iter().any(is_distant) => Some(
            coarse(&it.expr)?
                .in_list(it.list.iter().map(coarse).collect::<Option<_>>()?, it.negated),
        ),
        _ => None,
    }
}

/// For a cast to nanoseconds of something coarser, the cast to microseconds.
fn in_microseconds(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let Expr::Cast(it) = expr else { return None };
    let DataType::Timestamp(TimeUnit::Nanosecond, zone) = it.field.data_type() else { return None };
    let operand = match scope.type_of(&it.expr)? {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => in_microseconds(&it.expr, scope)?,
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => *it.expr.clone(),
        // The last three digits of `2024-01-02 03:04:05.123456789` would be lost.
        _ => {
            let fraction =
                it.expr.as_literal()?.try_as_str()??.split_once('.').map_or("", |it| it.1);
            let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
            (digits <= 6).then(|| *it.expr.clone())?
        }
    };
    Some(cast(operand, DataType::Timestamp(TimeUnit::Microsecond, zone.clone())))
}
