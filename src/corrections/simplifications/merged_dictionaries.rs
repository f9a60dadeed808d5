//! Arrow merges two dictionaries by appending their values, and panics if the key type cannot number
//! them all. That is 128 for pandas' smallest categoricals.
//!
//! Here `CASE` and its kin choose among the values, and only the chosen ones are packed again.

use std::sync::Arc;

use datafusion::arrow::array::new_empty_array;
use datafusion::arrow::compute;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, binary_expr, cast, lit, try_cast,
};

use super::mend::Scope;

/// The optimizer makes a `CASE` of `coalesce` and `nvl`.
const MERGING_FUNCTIONS: [&str; 3] = ["greatest", "least", "make_array"];

pub fn mend(expr: &Expr, scope: &Scope) -> Option<Expr> {
    match expr {
        Expr::Case(case) if case.when_then_expr.len() > 1 || case.else_expr.is_some() => {
            let (packed, mut case) = (scope.type_of(expr)?, case.clone());
            let values = values_of(&packed)?;
            let branches = case.when_then_expr.iter_mut().map(|(_, then)| then);
            for branch in branches.chain(&mut case.else_expr) {
                **branch = cast(std::mem::take(branch), values.clone());
            }
            repack(Expr::Case(case), &packed)
        }
        Expr::ScalarFunction(call) if MERGING_FUNCTIONS.contains(&call.name()) => {
            let values = values_of(&scope.type_of(call.args.get(1)?)?)?;
            let arguments = call.args.iter().map(|it| cast(it.clone(), values.clone()));
            repack(call.func.call(arguments.collect()), &scope.type_of(expr)?)
        }
        // A cast or a comparison does not need the values packed.
        Expr::Cast(it) => Some(cast(packed_by(&it.expr)?.clone(), it.field.data_type().clone())),
        Expr::TryCast(it) => {
            Some(try_cast(packed_by(&it.expr)?.clone(), it.field.data_type().clone()))
        }
        Expr::BinaryExpr(it) if it.op.supports_propagation() => {
            let values = scope.type_of(packed_by(&it.left).or(packed_by(&it.right))?)?;
            let unpacked = |side| cast(packed_by(side).unwrap_or(side).clone(), values.clone());
            Some(binary_expr(unpacked(&it.left), it.op, unpacked(&it.right)))
        }
        _ => None,
    }
}

/// `None` unless `data_type` is a dictionary with short keys, whose values Arrow can pack again.
fn values_of(data_type: &DataType) -> Option<DataType> {
    let DataType::Dictionary(key, values) = data_type else { return None };
    (key.primitive_width()? < 4 && compute::cast(&new_empty_array(values), data_type).is_ok())
        .then(|| DataType::clone(values))
}

fn repack(values: Expr, packed: &DataType) -> Option<Expr> {
    let model = lit(ScalarValue::try_new_null(packed).ok()?);
    Some(ScalarUDF::from(Repack::default()).call(vec![values, model]))
}

fn packed_by(expr: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.args.first().filter(|_| call.func.inner().is::<Repack>())
}

/// Casts its first argument to the type of its second.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Repack(Signature);

impl Default for Repack {
    fn default() -> Self {
        Repack(Signature::any(2, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Repack {
    fn name(&self) -> &str {
        "repack"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[1].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let [values, model] = [0, 1].map(|position| &call.arg_fields[position]);
        Ok(Arc::new(Field::new(self.name(), model.data_type().clone(), values.is_nullable())))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match compute::cast(&call.args[0].to_array(call.number_rows)?, call.return_type()) {
            Err(ArrowError::DictionaryKeyOverflowError) => exec_err!(
                "an expression that merges dictionaries gives more distinct values than its type, \
                 {}, can hold. Cast its operands to the type of their values, such as TEXT.",
                call.return_type()
            ),
            packed => Ok(ColumnarValue::Array(packed?)),
        }
    }
}
