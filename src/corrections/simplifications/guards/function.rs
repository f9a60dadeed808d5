//! `AND` and `OR` as functions of lambdas, which can be evaluated for some rows only.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, BooleanBuilder, NullArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{FilterBuilder, and_kleene, or_kleene};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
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

/// Rows for which several operands fail are cut into so many pieces. Nested calls cut them again, so
/// it must take few cuts to reach a single row.
const PIECES: usize = 32;

type Argument = ValueOrLambda<ColumnarValue, LambdaArgument>;

/// Joins its arguments but the first, which is the guard. If that is a lambda, it is evaluated only when
/// another fails. The caller joins it to the result, which is arbitrary for the rows that it decides.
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

    pub(super) fn call(self, guard: Expr, mut operands: Vec<Expr>) -> Expr {
        let lambda = |body| Expr::Lambda(Lambda::new(Vec::new(), body));
        // An operand that fails is evaluated again, which would double the time at each level of nested
        // calls. The last operand is evaluated only once if the guard is a value.
        operands.sort_by_cached_key(nested_calls);
        let is_nested = operands.last().is_some_and(|last| nested_calls(last) > 0);
        let guard = if is_nested { guard } else { lambda(guard) };
        let arguments = [guard].into_iter().chain(operands.into_iter().map(lambda)).collect();
        let function = Arc::new(HigherOrderUDF::from(self));
        Expr::HigherOrderFunction(HigherOrderFunction::new(function, arguments))
    }

    /// Evaluates the operands in turn. One that fails is tried again once the guard or a later operand
    /// may have decided more rows.
    fn evaluate(
        self,
        guard: &Argument,
        operands: &[&LambdaArgument],
        rows: Range<usize>,
    ) -> Result<BooleanArray> {
        let (mut result, mut unused_guard) = match guard {
            ValueOrLambda::Lambda(it) => (constant(self != Guarded::Or, rows.len()), Some(it)),
            ValueOrLambda::Value(it) => {
                let values = it.to_array(rows.end)?;
                (as_boolean_array(&values)?.slice(rows.start, rows.len()), None)
            }
        };
        let (mut pending, mut next) = (operands.to_vec(), 0);
        while let Some(operand) = pending.get(next) {
            match self.join(&result, operand, &rows, unused_guard.is_none()) {
                Ok(joined) => {
                    pending.remove(next);
                    (result, next) = (joined, 0);
                }
                Err(failure) => match unused_guard.take() {
                    Some(guard) => result = self.join(&result, guard, &rows, false)?,
                    None if next + 1 < pending.len() => next += 1,
                    None if pending.len() == 1 || rows.len() <= 1 => return Err(failure),
                    // Each of the operands may decide the rows for which another fails.
                    None => return self.evaluate_in_pieces(guard, operands, rows),
                },
            }
        }
        Ok(result)
    }

    fn evaluate_in_pieces(
        self,
        guard: &Argument,
        operands: &[&LambdaArgument],
        rows: Range<usize>,
    ) -> Result<BooleanArray> {
        let (length, mut result) = (rows.len().div_ceil(PIECES), BooleanBuilder::new());
        for start in rows.clone().step_by(length) {
            let piece = start..rows.end.min(start + length);
            result.append_array(&self.evaluate(guard, operands, piece)?);
        }
        Ok(result.finish())
    }

    /// Joins `operand` to the result `so_far`. If it `is_guarded`, it sees only the undecided rows.
    fn join(
        self,
        so_far: &BooleanArray,
        operand: &LambdaArgument,
        rows: &Range<usize>,
        is_guarded: bool,
    ) -> Result<BooleanArray> {
        let values = if self == Guarded::Or { !so_far.values() } else { so_far.values().clone() };
        let undecided = match so_far.nulls() {
            Some(valid) if self == Guarded::All => &values & valid.inner(),
            Some(valid) => &values | &!valid.inner(),
            None => values,
        };
        let wanted = match undecided.count_set_bits() {
            0 if !rows.is_empty() => return Ok(so_far.clone()),
            count if is_guarded || count * SPARSE <= rows.len() => undecided.into(),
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

fn nested_calls(expr: &Expr) -> usize {
    let mut count = 0;
    let _ = expr.apply(|part| {
        count += usize::from(matches!(part, Expr::HigherOrderFunction(_)));
        Ok(TreeNodeRecursion::Continue)
    });
    count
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
        arguments: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let lambdas = arguments.iter().filter(|it| matches!(it, ValueOrLambda::Lambda(_)));
        Ok(LambdaParametersProgress::Complete(vec![Vec::new(); lambdas.count()]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().any(|argument| {
            let (ValueOrLambda::Value(field) | ValueOrLambda::Lambda(field)) = argument;
            field.is_nullable()
        });
        Ok(Arc::new(Field::new(self.name(), DataType::Boolean, is_nullable)))
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let operands =
            Vec::from_iter(call.args.iter().skip(1).filter_map(|argument| match argument {
                ValueOrLambda::Lambda(lambda) => Some(lambda),
                ValueOrLambda::Value(_) => None,
            }));
        if operands.is_empty() {
            return plan_err!("{} takes a guard, and its operands as lambdas", self.name());
        }
        let result = self.evaluate(&call.args[0], &operands, 0..call.number_rows)?;
        Ok(ColumnarValue::Array(Arc::new(result)))
    }
}
