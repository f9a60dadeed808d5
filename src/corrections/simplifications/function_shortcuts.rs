//! `log` and `power` cancel each other, and `log(b, b)` and `log(b, 1)` become constants, even for
//! arguments that have no logarithm. `array_has` over a written list becomes `IN`, which treats
//! nulls otherwise than the function does. DataFusion 56 mends that of `array_has`.

use datafusion::arrow::array::Array;
use datafusion::common::ScalarValue;
use datafusion::functions::math::log::LogFunc;
use datafusion::functions::math::power::PowerFunc;
use datafusion::functions_nested::array_has::ArrayHas;
use datafusion::functions_nested::make_array::MakeArray;
use datafusion::logical_expr::{Expr, ScalarUDFImpl};

use super::mend::{Scope, value_of};
use super::verbatim::verbatim_beside;

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let arguments = match &call.args[..] {
        [number] if calls::<LogFunc>(expr) && calls::<PowerFunc>(number) => {
            vec![verbatim_beside(number, number)?]
        }
        [base, other]
            if calls::<LogFunc>(expr) || (calls::<PowerFunc>(expr) && calls::<LogFunc>(other)) =>
        {
            vec![base.clone(), verbatim_beside(other, base)?]
        }
        [list, needle] if calls::<ArrayHas>(expr) && differs_from_in(list, scope) => {
            vec![verbatim_beside(list, needle)?, needle.clone()]
        }
        _ => return None,
    };
    Some(call.func.call(arguments))
}

fn calls<F: ScalarUDFImpl>(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<F>())
}

/// Whether `list` is written out, and is empty or may hold a null.
fn differs_from_in(list: &Expr, scope: &Scope) -> bool {
    let items = match (value_of(list), list) {
        (Some(ScalarValue::List(lists)), _) => lists.value(0),
        (Some(ScalarValue::LargeList(lists)), _) => lists.value(0),
        (_, Expr::ScalarFunction(call)) if calls::<MakeArray>(list) => {
            return call.args.iter().any(|item| scope.is_nullable(item));
        }
        _ => return false,
    };
    items.is_empty() || items.logical_null_count() > 0
}
