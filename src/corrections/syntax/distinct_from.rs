//! The parser lets the right side of `IS [NOT] DISTINCT FROM` run to the end of the expression, so
//! `a IS DISTINCT FROM b AND c` compares `a` with `b AND c`.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

/// Lifts an `AND` or `OR` out of the right side of an operator that binds more tightly. Parentheses
/// are nodes of their own, so only that fault puts one there. The operands are already corrected.
pub fn correct(expr: &mut Expr) {
    let is_and = matches!(expr, Expr::BinaryOp { op: BinaryOperator::And, .. });
    let Some(operand) = right_side(expr) else { return };
    let Expr::BinaryOp { left, op, .. } = operand else { return };
    if !(*op == BinaryOperator::Or || (*op == BinaryOperator::And && !is_and)) {
        return;
    }
    let first = std::mem::replace(left.as_mut(), Expr::value(Value::Null));
    let connective = std::mem::replace(operand, first);
    let mut tighter = std::mem::replace(expr, connective);
    correct(&mut tighter);
    if let Expr::BinaryOp { left, .. } = expr {
        **left = tighter;
    }
}

fn right_side(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::IsDistinctFrom(_, right)
        | Expr::IsNotDistinctFrom(_, right)
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: right }
        | Expr::BinaryOp { op: BinaryOperator::And, right, .. } => Some(right),
        _ => None,
    }
}
