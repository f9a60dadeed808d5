//! Which expressions might fail for some row.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use datafusion::physical_expr::expressions::CastExpr;

use super::has;
use crate::columns::precision_and_scale;

/// Common functions that have a result for all arguments.
const TOTAL_FUNCTIONS: [&str; 16] = [
    "btrim",
    "character_length",
    "concat",
    "contains",
    "ends_with",
    "get_field",
    "isnan",
    "lower",
    "ltrim",
    "nullif",
    "opaque",
    "rtrim",
    "starts_with",
    "strpos",
    "upper",
    "verbatim",
];

/// It errs towards true, which is also the answer for a volatile expression.
pub fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    has(expr, |part| !is_total(part, schema))
}

/// Whether `expr` has a value wherever its operands have.
fn is_total(expr: &Expr, schema: &DFSchema) -> bool {
    use Expr::*;
    match expr {
        Alias(_) | Between(_) | Case(_) | Column(_) | InList(_) | IsFalse(_) | IsNotFalse(_)
        | IsNotNull(_) | IsNotTrue(_) | IsNotUnknown(_) | IsNull(_) | IsTrue(_) | IsUnknown(_)
        | Like(_) | Literal(..) | Negative(_) | Not(_) | ScalarSubquery(_) | TryCast(_) => true,
        BinaryExpr(binary) => is_total_operation(binary, || expr.get_type(schema).ok()),
        Cast(cast) => {
            cast.expr.get_type(schema).is_ok_and(|from| always_fits(&from, cast.field.data_type()))
        }
        ScalarFunction(call) => TOTAL_FUNCTIONS.contains(&call.name()),
        _ => false,
    }
}

fn is_total_operation(binary: &BinaryExpr, result: impl Fn() -> Option<DataType>) -> bool {
    use Operator::*;
    let constant = binary.right.as_literal();
    match binary.op {
        // Integers wrap, and a decimal has room for its result unless its precision was capped.
        Plus | Minus | Multiply => result().is_some_and(|it| {
            it.is_integer() || it.is_floating() || matches!(it, DataType::Decimal128(..38, _))
        }),
        Divide | Modulo => {
            let divisor =
                constant.and_then(|it| i64::try_from(it.cast_to(&DataType::Int64).ok()?).ok());
            result().is_some_and(|it| it.is_floating() || (it.is_integer() && divisor > Some(0)))
        }
        RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch => constant.is_some(),
        _ => true,
    }
}

fn always_fits(from: &DataType, to: &DataType) -> bool {
    let digits = |data_type: &DataType| match data_type.is_integer() {
        true => Some(((data_type.primitive_width()? * 5).div_ceil(2) as i32, 0)),
        false => precision_and_scale(data_type)
            .map(|(precision, scale)| (i32::from(precision) - i32::from(scale), scale)),
    };
    match from {
        DataType::Dictionary(_, values) => always_fits(values, to),
        _ if to.is_string() => from.is_string() || from.is_numeric(),
        _ if to.is_floating() => from.is_numeric(),
        _ if precision_and_scale(to).is_some() => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        _ => CastExpr::check_bigger_cast(to, from),
    }
}
