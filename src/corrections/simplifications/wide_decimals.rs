//! Arrow's cast of a decimal of 256 bits to a signed integer wraps some values that do not fit, so
//! 2^64 + 5 becomes 5.
//!
//! Here the whole part goes through a decimal of 128 bits, whose casts are checked.

use datafusion::arrow::datatypes::DataType::{Decimal128, Decimal256, Dictionary};
use datafusion::functions::math::expr_fn::trunc;
use datafusion::logical_expr::{Cast, Expr, TryCast, cast, try_cast};

use super::mend::Scope;

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let whole_part = |operand: &Expr| {
        let values = match scope.type_of(operand)? {
            Dictionary(_, values) => *values,
            plain => plain,
        };
        let Decimal256(_, scale) = values else { return None };
        let unpacked = cast(operand.clone(), values);
        let whole = if scale > 0 { trunc(vec![unpacked]) } else { unpacked };
        scope.type_of(expr)?.is_signed_integer().then_some(whole)
    };
    match expr {
        Expr::Cast(it) => {
            let narrow = cast(whole_part(&it.expr)?, Decimal128(38, 0));
            Some(Expr::Cast(Cast { expr: Box::new(narrow), ..it.clone() }))
        }
        Expr::TryCast(it) => {
            let narrow = try_cast(whole_part(&it.expr)?, Decimal128(38, 0));
            Some(Expr::TryCast(TryCast { expr: Box::new(narrow), ..it.clone() }))
        }
        _ => None,
    }
}
