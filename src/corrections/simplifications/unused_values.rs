//! Arrow parses all the strings of a dictionary, even those whose rows a filter or a guard has ruled out.
//! So `s <> 'x' AND s::INT > 0` fails.
//!
//! Here the dictionary is unpacked first.

use datafusion::arrow::datatypes::DataType::Dictionary;
use datafusion::logical_expr::{Cast, Expr, cast};

use super::mend::Scope;

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let Expr::Cast(it) = expr else { return None };
    let Dictionary(_, values) = scope.type_of(&it.expr)? else { return None };
    let to = it.field.data_type();
    (values.is_string() && to.is_primitive())
        .then(|| Expr::Cast(Cast { expr: Box::new(cast(*it.expr.clone(), *values)), ..it.clone() }))
}
