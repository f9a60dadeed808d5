//! DataFusion bounds `CAST(x AS ...)` and `-x` by converting the minimum and maximum of `x`. That is
//! wrong for a cast to a boolean or to a time of day, and for a negation that wraps. Here those
//! prune nothing.

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::NegativeExpr;

use super::operands::hide;

pub fn correct(predicate: PhysicalExprRef, schema: &Schema) -> Result<PhysicalExprRef> {
    hide(predicate, schema, |operand| {
        operand
            .conversions
            .iter()
            .try_fold(false, |found, it| Ok(found || !keeps_order(it, schema)?))
    })
}

/// Whether `conversion` keeps or reverses the order of all values.
fn keeps_order(conversion: &PhysicalExprRef, schema: &Schema) -> Result<bool> {
    use DataType::{Boolean, Time32, Time64, Timestamp};
    let from = conversion.children()[0].data_type(schema)?;
    Ok(match conversion.data_type(schema)? {
        negated if conversion.is::<NegativeExpr>() => !negated.is_integer(),
        Boolean => from == Boolean,
        Time32(_) | Time64(_) => !matches!(from, Timestamp(..)),
        _ => true,
    })
}
