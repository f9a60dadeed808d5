//! The function that carries a window's FILTER in its argument.

use datafusion::arrow::array::UInt32Array;
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};

/// The second argument where the first is true, and null elsewhere.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct OnlyIf(Signature);

impl Default for OnlyIf {
    fn default() -> Self {
        OnlyIf(Signature::any(2, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for OnlyIf {
    fn name(&self) -> &str {
        "only_if"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[1].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let (truth, known) = as_boolean_array(&arrays[0])?.clone().into_parts();
        let valid = NullBuffer::union(Some(&NullBuffer::new(truth)), known.as_ref());
        let rows = UInt32Array::new((0..arrays[0].len() as u32).collect(), valid);
        Ok(take(&arrays[1], &rows, None)?.into())
    }
}
