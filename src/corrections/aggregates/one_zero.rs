//! A function that turns each -0 in its argument into +0, at any depth.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayData, make_array};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::utils::normalize_float_zero;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::columns::holds;

pub static ONE_ZERO: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(OneZero(Signature::any(1, Volatility::Immutable)).into()));

pub fn holds_floats(data_type: &DataType) -> bool {
    holds(data_type, DataType::is_floating)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct OneZero(Signature);

impl ScalarUDFImpl for OneZero {
    fn name(&self) -> &str {
        "without_negative_zeros"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&args.arg_fields[0]))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = args.args[0].to_array(args.number_rows)?;
        Ok(ColumnarValue::Array(make_array(with_one_zero(values.to_data())?)))
    }
}

fn with_one_zero(data: ArrayData) -> Result<ArrayData> {
    if data.data_type().is_floating() {
        return Ok(normalize_float_zero(&make_array(data)).to_data());
    }
    if !holds_floats(data.data_type()) {
        return Ok(data);
    }
    let children = data.child_data().iter().cloned().map(with_one_zero).collect::<Result<_>>()?;
    Ok(data.into_builder().child_data(children).build()?)
}
