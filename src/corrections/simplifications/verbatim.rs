//! The function that hides an expression from DataFusion's simplifiers, logical and physical.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::casts;
use super::mend::{Scope, is_constant};

/// Returns its first argument. A second one is there only to keep a constant from being folded.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Verbatim(Signature);

impl Default for Verbatim {
    fn default() -> Self {
        Verbatim(Signature::variadic_any(Volatility::Immutable))
    }
}

pub fn verbatim(expr: &Expr) -> Expr {
    call(vec![expr.clone()])
}

fn call(arguments: Vec<Expr>) -> Expr {
    ScalarUDF::from(Verbatim::default()).call(arguments)
}

/// Hides `operand` even if it is a constant. `None` if it is hidden already, or if `other` is a
/// constant too, since what is then computed from the two is right.
pub fn verbatim_beside(operand: &Expr, other: &Expr) -> Option<Expr> {
    match is_constant(operand) {
        true if is_constant(other) => None,
        true => Some(call(vec![operand.clone(), other.clone()])),
        false => (!is_hidden(operand)).then(|| verbatim(operand)),
    }
}

/// Removes the layer that a later pass has added to an expression that was already hidden.
pub fn unnest(expr: &Expr, _: &Scope) -> Option<Expr> {
    hidden_by(expr).filter(|inner| is_hidden(inner)).cloned()
}

pub fn is_hidden(expr: &Expr) -> bool {
    hidden_by(expr).is_some()
}

fn hidden_by(expr: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.args.first().filter(|_| call.func.inner().is::<Verbatim>())
}

impl ScalarUDFImpl for Verbatim {
    fn name(&self) -> &str {
        "verbatim"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        Ok(inputs[0].sort_properties)
    }

    fn preimage(
        &self,
        args: &[Expr],
        value: &Expr,
        info: &SimplifyContext,
    ) -> Result<PreimageResult> {
        Ok(casts::preimage(&args[0], value, info).unwrap_or(PreimageResult::None))
    }
}
