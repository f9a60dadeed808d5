//! RANGE offsets. Arrow's own arithmetic shifts the key as it is staged, so months, time zones and
//! daylight saving time come out as in DataFusion; the device then only searches.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, new_empty_array, new_null_array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::{cast, concat};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::ScalarFunctionExpr;

use crate::operators::Expr;

/// `key` plus or minus `offset`, and null where that overflows. `None` if their types do not add.
pub fn shifted(key: &Expr, key_type: &DataType, offset: &ScalarValue, add: bool) -> Option<Expr> {
    let value_type = match key_type {
        DataType::Dictionary(_, values) => DataType::clone(values),
        other => other.clone(),
    };
    let name = format!("{}{offset}", if add { "+" } else { "-" });
    let offset = offset.to_scalar().ok()?;
    let kernel = if add { numeric::add } else { numeric::sub };
    let shift = move |keys: &ArrayRef| kernel(keys, &offset);
    let result_type = shift(&new_empty_array(&value_type)).ok()?.data_type().clone();
    let result = Arc::new(Field::new("", result_type.clone(), true));
    let null = new_null_array(&result_type, 1);

    let evaluate = move |arguments: &[ColumnarValue]| -> Result<ColumnarValue> {
        let keys = cast(&arguments[0].to_array(1)?, &value_type)?;
        // The kernels fail as a whole if one row overflows.
        let shifted = shift(&keys).or_else(|_| {
            let row = |row| shift(&keys.slice(row, 1)).unwrap_or_else(|_| Arc::clone(&null));
            let rows: Vec<_> = (0..keys.len()).map(row).collect();
            concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        })?;
        Ok(match arguments[0] {
            ColumnarValue::Array(_) => shifted.into(),
            ColumnarValue::Scalar(_) => ScalarValue::try_from_array(&shifted, 0)?.into(),
        })
    };
    let function = create_udf(
        &name,
        vec![key_type.clone()],
        result_type,
        Volatility::Immutable,
        Arc::new(evaluate),
    );
    let arguments = vec![Arc::clone(key)];
    Some(Arc::new(ScalarFunctionExpr::new(
        &name,
        Arc::new(function),
        arguments,
        result,
        Arc::default(),
    )))
}
