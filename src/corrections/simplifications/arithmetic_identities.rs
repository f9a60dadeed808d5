//! DataFusion's simplifier takes `-x` for a bitwise complement, cancels `x ^ x` though `x` may be
//! null, and takes a decimal's `% 1` for 0. It also gives a decimal's `* 0` the type of the zero.
//! DataFusion 56 mends all but the last.

use datafusion::logical_expr::Operator::{BitwiseAnd, BitwiseOr, BitwiseXor, Modulo, Multiply};
use datafusion::logical_expr::{BinaryExpr, Expr, binary_expr};

use super::mend::{Scope, is_constant, is_zero, value_of};
use super::verbatim::{is_hidden, verbatim, verbatim_beside};

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    if let Expr::Negative(operand) = expr {
        let is_bitwise = matches!(
            **operand,
            Expr::BinaryExpr(BinaryExpr { op: BitwiseAnd | BitwiseOr | BitwiseXor, .. })
        );
        return is_bitwise.then(|| -verbatim(operand));
    }
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
    if *op == BitwiseXor && !left.column_refs().is_disjoint(&right.column_refs()) {
        // A hidden chain has no operands for the other side to cancel.
        let is_chain = matches!(**right, Expr::BinaryExpr(BinaryExpr { op: BitwiseXor, .. }));
        let right = if is_chain { verbatim(right) } else { *right.clone() };
        return (is_chain || !is_hidden(left)).then(|| binary_expr(verbatim(left), *op, right));
    }
    let is_decimal_without_nulls = |operand: &Expr| {
        !scope.is_nullable(operand) && scope.type_of(operand).is_some_and(|it| it.is_decimal())
    };
    let misleads = |operand: &Expr, other: &Expr| match op {
        BitwiseAnd | BitwiseOr => matches!(operand, Expr::Negative(_)) && !is_constant(operand),
        Modulo => is_constant(operand) && is_decimal_without_nulls(other),
        Multiply => {
            is_constant(operand)
                && is_decimal_without_nulls(other)
                && value_of(operand).is_some_and(|it| is_zero(&it))
        }
        _ => false,
    };
    let hidden =
        |operand, other| misleads(operand, other).then(|| verbatim_beside(operand, other))?;
    match hidden(left, right) {
        Some(left) => Some(binary_expr(left, *op, *right.clone())),
        None => Some(binary_expr(*left.clone(), *op, hidden(right, left)?)),
    }
}
