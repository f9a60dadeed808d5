//! `AND` and `OR` as functions of lambdas, which can be evaluated for some rows only.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{FilterBuilder, and_kleene, concat, or_kleene};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{HigherOrderFunction, Lambda};
use datafusion::logical_expr::{
    ColumnarValue, Expr, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress, Operator,
    ValueOrLambda, Volatility,
};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{HigherOrderFunctionExpr, PhysicalExprRef};
use datafusion::physical_expr_common::utils::scatter;

/// As in DataFusion, picking out the undecided rows pays if they are at most one in so many.
const SPARSE: usize = 5;

/// Joins its arguments but the first, which is the guard. That is evaluated only if another fails, and
/// the caller joins it to the result, so the result is arbitrary for the rows that the guard decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guarded {
    And,
    Or,
    /// `AND` in a condition, where a null decides a row as false does.
    All,
}

impl Guarded {
    #[cfg(feature = "cluster")]
    pub fn functions() -> [Arc<HigherOrderUDF>; 3] {
        [Guarded::And, Guarded::Or, Guarded::All].map(|it| Arc::new(it.into()))
    }

    pub(super) fn call(self, guard: Expr, operands: Vec<Expr>) -> Expr {
        let lambda = |body| Expr::Lambda(Lambda::new(Vec::new(), body));
        let lambdas = [guard].into_iter().chain(operands).map(lambda).collect();
        let function = Arc::new(HigherOrderUDF::from(self));
        Expr::HigherOrderFunction(HigherOrderFunction::new(function, lambdas))
    }

    /// Evaluates the operands in turn, and those that fail again for the rows that are still undecided.
    fn evaluate(self, lambdas: &[&LambdaArgument], rows: Range<usize>) -> Result<BooleanArray> {
        let (mut guard, mut operands) = (Some(lambdas[0]), lambdas[1..].to_vec());
        let mut result = constant(self != Guarded::Or, rows.len());
        loop {
            let (tried, mut failure) = (operands.len(), None);
            operands.retain(|operand| {
                let joined = self.join(&result, operand, &rows, guard.is_none());
                joined.map(|it| result = it).map_err(|it| _ = failure.get_or_insert(it)).is_err()
            });
            let Some(failure) = failure else { return Ok(result) };
            if let Some(guard) = guard.take() {
                result = self.join(&result, guard, &rows, false)?;
            } else if tried == 1 || (operands.len() == tried && rows.len() <= 1) {
                return Err(failure);
            } else if operands.len() == tried {
                // Each of the operands may decide the rows for which another fails.
                let middle = rows.start.midpoint(rows.end);
                let first = self.evaluate(lambdas, rows.start..middle)?;
                let second = self.evaluate(lambdas, middle..rows.end)?;
                return Ok(concat(&[&first, &second])?.as_boolean().clone());
            }
        }
    }

    /// Joins `operand` to the result `so_far`. If it `has_failed`, it sees only the undecided rows.
    fn join(
        self,
        so_far: &BooleanArray,
        operand: &LambdaArgument,
        rows: &Range<usize>,
        has_failed: bool,
    ) -> Result<BooleanArray> {
        let values = if self == Guarded::Or { !so_far.values() } else { so_far.values().clone() };
        let undecided = match so_far.nulls() {
            Some(valid) if self == Guarded::All => &values & valid.inner(),
            Some(valid) => &values | &!valid.inner(),
            None => values,
        };
        let wanted = match undecided.count_set_bits() {
            0 if !rows.is_empty() => return Ok(so_far.clone()),
            count if has_failed || count * SPARSE <= rows.len() => undecided.into(),
            _ => constant(true, rows.len()),
        };
        let filter = FilterBuilder::new(&wanted).build();
        let pick = |column: &ArrayRef| Ok(filter.filter(&column.slice(rows.start, rows.len()))?);
        // A lambda that reads no column learns the number of rows from this.
        let counted = || Ok(Arc::new(NullArray::new(filter.count())) as ArrayRef);
        let values = operand.evaluate(&[&counted], |columns| columns.iter().map(pick).collect())?;
        let mut values = values.into_array(filter.count())?;
        if filter.count() < rows.len() {
            values = scatter(&wanted, &values)?;
        }
        let kernel = if self == Guarded::Or { or_kleene } else { and_kleene };
        Ok(kernel(so_far, as_boolean_array(&values)?)?)
    }
}

fn constant(value: bool, rows: usize) -> BooleanArray {
    if value { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }.into()
}

/// `expr` with plain `AND` and `OR`, which mean the same for the rows where nothing fails.
pub fn unguarded(expr: &PhysicalExprRef) -> PhysicalExprRef {
    let plain = |part: &PhysicalExprRef| {
        let call = part.downcast_ref::<HigherOrderFunctionExpr>()?;
        let function: &dyn std::any::Any = call.fun().inner().as_ref();
        let is_or = *function.downcast_ref::<Guarded>()? == Guarded::Or;
        let connective = if is_or { Operator::Or } else { Operator::And };
        let operands = call.args()[1..].iter().map(|lambda| Arc::clone(lambda.children()[0]));
        operands.reduce(|left, right| Arc::new(BinaryExpr::new(left, connective, right)))
    };
    let visit = |part| Ok(plain(&part).map_or(Transformed::no(part), Transformed::yes));
    Arc::clone(expr).transform_up(visit).data().unwrap_or_else(|_| Arc::clone(expr))
}

impl HigherOrderUDFImpl for Guarded {
    fn name(&self) -> &str {
        match self {
            Guarded::And => "guarded_and",
            Guarded::Or => "guarded_or",
            Guarded::All => "guarded_all",
        }
    }

    fn signature(&self) -> &HigherOrderSignature {
        static SIGNATURE: LazyLock<HigherOrderSignature> =
            LazyLock::new(|| HigherOrderSignature::variadic_any(Volatility::Immutable));
        &SIGNATURE
    }

    fn lambda_parameters(
        &self,
        _: usize,
        lambdas: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        Ok(LambdaParametersProgress::Complete(vec![Vec::new(); lambdas.len()]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().any(|argument| {
            let (ValueOrLambda::Value(field) | ValueOrLambda::Lambda(field)) = argument;
            field.is_nullable()
        });
        Ok(Arc::new(Field::new(self.name(), DataType::Boolean, is_nullable)))
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let lambdas = Vec::from_iter(call.args.iter().filter_map(|argument| match argument {
            ValueOrLambda::Lambda(lambda) => Some(lambda),
            ValueOrLambda::Value(_) => None,
        }));
        if lambdas.len() < 2 {
            return plan_err!("{} takes a guard and its operands, as lambdas", self.name());
        }
        Ok(ColumnarValue::Array(Arc::new(self.evaluate(&lambdas, 0..call.number_rows)?)))
    }
}
