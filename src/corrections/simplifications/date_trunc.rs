//! `date_trunc` rounds a single value toward 1970, and a column down. A single value may be a
//! literal, a scalar subquery, or a column that is constant in a Parquet file.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions::datetime::date_trunc::DateTruncFunc;
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};

use super::mend::Scope;

/// Workers find the function by its name.
pub fn install(builder: &mut SessionStateBuilder) {
    for function in builder.scalar_functions().iter_mut().flatten() {
        if let Some(corrected) = corrected(function) {
            *function = Arc::new(corrected);
        }
    }
}

/// The DataFrame API's expressions hold DataFusion's function itself.
pub fn mend(expr: &Expr, _: &Scope) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some(corrected(&call.func)?.call(call.args.clone()))
}

fn corrected(function: &ScalarUDF) -> Option<ScalarUDF> {
    function.inner().is::<DateTruncFunc>().then(|| DateTrunc(function.clone()).into())
}

/// Gives DataFusion's function a column of one row in place of a single value.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct DateTrunc(ScalarUDF);

impl ScalarUDFImpl for DateTrunc {
    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let time = match &call.args[..] {
            [_, ColumnarValue::Scalar(time)] if !time.is_null() => time.to_array()?,
            _ => return self.0.invoke_with_args(call),
        };
        (call.args[1], call.number_rows) = (time.into(), 1);
        let truncated = self.0.invoke_with_args(call)?.into_array(1)?;
        ScalarValue::try_from_array(&truncated, 0).map(ColumnarValue::Scalar)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(call)
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        self.0.output_ordering(inputs)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}
