//! Arrow's cast of a dictionary of strings to views makes a string of a NULL among the dictionary's
//! values, which pyarrow's `dictionary_encode(null_encoding="encode")` puts there.
//!
//! Here the dictionary is unpacked first.

use datafusion::arrow::datatypes::DataType::{Binary, BinaryView, Dictionary, Utf8, Utf8View};
use datafusion::logical_expr::{Cast, Expr, TryCast, cast};

use super::mend::Scope;

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let unpacked = |operand: &Expr| match (scope.type_of(expr)?, scope.type_of(operand)?) {
        (Utf8View | BinaryView, Dictionary(_, values)) if matches!(*values, Utf8 | Binary) => {
            Some(Box::new(cast(operand.clone(), *values)))
        }
        _ => None,
    };
    match expr {
        Expr::Cast(it) => Some(Expr::Cast(Cast { expr: unpacked(&it.expr)?, ..it.clone() })),
        Expr::TryCast(it) => {
            Some(Expr::TryCast(TryCast { expr: unpacked(&it.expr)?, ..it.clone() }))
        }
        _ => None,
    }
}
