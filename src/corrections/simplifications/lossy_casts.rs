//! DataFusion turns `CAST(x AS t) > 10` into `x > 10` whenever the literal fits the type of `x`.
//! That is wrong if the cast rounds, moves a time into a zone or gives null, or if the literal is
//! rounded on its way to a coarser timestamp. DataFusion 56 has a new form of this shortcut.
//!
//! Parquet scans take the same shortcut with the filters that joins and top-k make at run time, so
//! a cast that changes values is hidden wherever it stands.

use datafusion::functions::core::arrow_cast::ArrowCastFunc;
use datafusion::functions::core::arrow_try_cast::ArrowTryCastFunc;
use datafusion::functions::core::cast_to_type::CastToTypeFunc;
use datafusion::functions::core::try_cast_to_type::TryCastToTypeFunc;
use datafusion::logical_expr::{Between, Expr, binary_expr};

use super::casts::{can_overflow, changes_values, ticks_in_one};
use super::mend::{Scope, is_constant};
use super::verbatim::verbatim;

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let hidden_if_finer = |cast: &Expr| {
        let (from, to) = (scope.type_of(operand_of(cast)?.0)?, scope.type_of(cast)?);
        (ticks_in_one(&from, &to)? > 1 && !is_constant(cast)).then(|| verbatim(cast))
    };
    match expr {
        Expr::BinaryExpr(it) if it.op.supports_propagation() => {
            let against = |cast, other| hidden_if_finer(cast).filter(|_| is_constant(other));
            match against(&it.left, &it.right) {
                Some(left) => Some(binary_expr(left, it.op, *it.right.clone())),
                None => Some(binary_expr(*it.left.clone(), it.op, against(&it.right, &it.left)?)),
            }
        }
        Expr::Between(it) => {
            Some(Expr::Between(Between { expr: hidden_if_finer(&it.expr)?.into(), ..it.clone() }))
        }
        Expr::InList(it) => Some(hidden_if_finer(&it.expr)?.in_list(it.list.clone(), it.negated)),
        _ => {
            let (operand, gives_null) = operand_of(expr).filter(|_| !is_constant(expr))?;
            let (from, to) = (scope.type_of(operand)?, scope.type_of(expr)?);
            let is_lossy = changes_values(&from, &to) || (gives_null && can_overflow(&from, &to));
            is_lossy.then(|| verbatim(expr))
        }
    }
}

/// What `expr` casts, and whether a value that does not fit gives null.
fn operand_of(expr: &Expr) -> Option<(&Expr, bool)> {
    match expr {
        Expr::Cast(cast) => Some((&cast.expr, false)),
        Expr::TryCast(cast) => Some((&cast.expr, true)),
        Expr::ScalarFunction(call) => {
            let function = call.func.inner();
            let gives_null =
                function.is::<ArrowTryCastFunc>() || function.is::<TryCastToTypeFunc>();
            let fails = function.is::<ArrowCastFunc>() || function.is::<CastToTypeFunc>();
            call.args.first().filter(|_| gives_null || fails).map(|operand| (operand, gives_null))
        }
        _ => None,
    }
}
