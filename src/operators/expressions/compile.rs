//! Reads DataFusion's expressions as the device's terms.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::functions;
use crate::algorithms::{Evaluation, Overflow, Term};
use crate::columns::{ColumnEncoding, batch_of, nameless};
use crate::corrections::{NeverNull, Opaque, Repack, Verbatim, unguarded};
use crate::device::kernels::Arithmetic;
use crate::device::kernels::instructions::Outcomes;
use crate::operators::Expr;

/// Bounds the recursion here. Literals do not count.
const MOST_NODES: usize = 400;

/// Keeps the rows for which `predicate` is true, and of those the `picked` columns. `None` unless
/// the device gives exactly what DataFusion would.
pub fn compile_filter(
    predicate: &Expr,
    picked: Vec<usize>,
    schema: &SchemaRef,
) -> Option<Evaluation> {
    Evaluation::filter(compile(predicate, schema)?, picked)
}

/// Like [`compile_filter`], for the values of `exprs`.
pub fn compile_projection(exprs: &[Expr], schema: &SchemaRef) -> Option<Evaluation> {
    let (mut terms, mut outputs) = (Vec::new(), Vec::new());
    for expr in exprs {
        let column = expr.downcast_ref::<Column>();
        outputs.push(column.map_or(schema.fields().len() + terms.len(), Column::index));
        if column.is_none() {
            terms.push(compile(expr, schema)?);
        }
    }
    Evaluation::projection(terms, outputs)
}

fn compile(expr: &Expr, schema: &SchemaRef) -> Option<Term> {
    // The device has guards of its own, and leaves a batch to the CPU where those do not suffice.
    let expr = &unguarded(expr);
    let term = Compiler { schema, nodes: 0 }.term(expr)?;
    (encoding_of(&type_on_cpu(expr, schema)?)?.flat_type() == term.data_type).then_some(term)
}

/// `None` if `expr` has a fault that lies in its types, such as a product's scale, and shows without any row.
fn type_on_cpu(expr: &Expr, schema: &SchemaRef) -> Option<DataType> {
    let without_subqueries = Arc::clone(expr).transform(|part| {
        if !part.is::<ScalarSubqueryExpr>() {
            return Ok(Transformed::no(part));
        }
        let null = ScalarValue::try_from(part.data_type(schema)?)?;
        Ok(Transformed::yes(Arc::new(Literal::new(null)) as Expr))
    });
    Some(without_subqueries.ok()?.data.evaluate(&no_rows(schema)?).ok()?.data_type())
}

/// Each dictionary of this batch has a value, since some of Arrow's kernels panic on one with none.
fn no_rows(schema: &SchemaRef) -> Option<RecordBatch> {
    let columns = schema.fields().iter().map(|field| match field.data_type() {
        dictionary @ DataType::Dictionary(..) => {
            Some(ScalarValue::try_from(dictionary).ok()?.to_array().ok()?.slice(0, 0))
        }
        other => Some(new_empty_array(other)),
    });
    batch_of(schema, 0, columns.collect::<Option<_>>()?).ok()
}

/// DataFusion adds such a cast after it has folded constants, to unite the inputs of a union.
fn is_cast_of_literal(expr: &Expr) -> bool {
    expr.downcast_ref().is_some_and(|cast: &CastExpr| cast.expr().is::<Literal>())
}

struct Compiler<'a> {
    schema: &'a SchemaRef,
    nodes: usize,
}

impl Compiler<'_> {
    fn term(&mut self, expr: &Expr) -> Option<Term> {
        if let Some(literal) = expr.downcast_ref::<Literal>() {
            return Term::constant(&flat(&literal.value().to_array().ok()?)?);
        }
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            return None;
        }
        let term = if let Some(column) = expr.downcast_ref::<Column>() {
            Term::column(column.index(), &self.flat_type(expr.as_ref())?)
        } else if collect_columns(expr).is_empty() && !is_cast_of_literal(expr) {
            self.parameter(expr)
        } else if let Some(binary) = expr.downcast_ref() {
            self.binary(binary)
        } else if let Some(case) = expr.downcast_ref() {
            self.case(case)
        } else if let Some(call) = expr.downcast_ref() {
            self.call(call)
        } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            let overflow =
                if cast.cast_options().safe { Overflow::Passes } else { Overflow::Fails };
            self.cast(cast.expr(), cast.cast_type(), overflow)
        } else if let Some(cast) = expr.downcast_ref::<TryCastExpr>() {
            self.cast(cast.expr(), cast.cast_type(), Overflow::Passes)
        } else if let Some(negative) = expr.downcast_ref::<NegativeExpr>() {
            self.term(negative.arg())?.negate()
        } else {
            self.test(expr)
        };
        term?.shallow()
    }

    fn terms(&mut self, exprs: &[Expr]) -> Option<Vec<Term>> {
        exprs.iter().map(|expr| self.term(expr)).collect()
    }

    /// DataFusion evaluates an expression of scalar subqueries, once they have run. It has folded any
    /// other expression of no columns, unless that fails.
    fn parameter(&self, expr: &Expr) -> Option<Term> {
        if is_volatile(expr) || !expr.exists(|part| Ok(part.is::<ScalarSubqueryExpr>())).ok()? {
            return None;
        }
        let (data_type, expr) = (self.flat_type(expr.as_ref())?, Arc::clone(expr));
        let (one_row, expected) = (batch_of(&nameless([]), 1, Vec::new()).ok()?, data_type.clone());
        Term::parameter(&data_type, move || {
            let value = flat(&expr.evaluate(&one_row).ok()?.into_array(1).ok()?)?;
            (*value.data_type() == expected).then_some(value)
        })
    }

    fn binary(&mut self, binary: &BinaryExpr) -> Option<Term> {
        let (left, right) = (self.term(binary.left())?, self.term(binary.right())?);
        // In a dictionary, DataFusion tells -0 from +0.
        if left.data_type.is_floating()
            && binary.children().iter().any(|side| self.is_dictionary(side))
        {
            return None;
        }
        // The flag has no getter.
        let wraps = *binary == binary.clone().with_fail_on_overflow(false);
        let overflow = if wraps { Overflow::Passes } else { Overflow::Fails };
        operate(&left, *binary.op(), &right, &self.flat_type(binary)?, overflow)
    }

    fn case(&mut self, case: &CaseExpr) -> Option<Term> {
        let result = self.flat_type(case)?;
        let mut chosen = match case.else_expr() {
            Some(otherwise) => self.branch(otherwise, &result)?,
            None => Term::null(&result)?,
        };
        let subject = case.expr().map(|subject| self.term(subject));
        for (when, then) in case.when_then_expr().iter().rev() {
            let mut condition = self.part_of_case(when)?;
            if let Some(subject) = &subject {
                condition = subject.as_ref()?.compare_bits(Outcomes::Equal, &condition)?;
            }
            chosen = condition.choose(&self.branch(then, &result)?, &chosen)?;
        }
        Some(chosen)
    }

    fn branch(&mut self, value: &Expr, result: &DataType) -> Option<Term> {
        self.part_of_case(value)?.cast(result, Overflow::Fails)
    }

    /// A `CASE` over no rows skips its parts, so each is checked by itself.
    fn part_of_case(&mut self, part: &Expr) -> Option<Term> {
        let term = self.term(part)?;
        (part.children().is_empty() || type_on_cpu(part, self.schema).is_some()).then_some(term)
    }

    fn call(&mut self, call: &ScalarFunctionExpr) -> Option<Term> {
        let function = call.fun().inner();
        if function.is::<NeverNull>() || function.is::<Opaque>() || function.is::<Verbatim>() {
            return self.term(call.args().first()?);
        }
        if function.is::<Repack>() {
            return self.term(call.args().first()?)?.cast(&self.flat_type(call)?, Overflow::Fails);
        }
        functions::call(call.fun(), &self.terms(call.args())?, &self.flat_type(call)?)
    }

    fn cast(&mut self, value: &Expr, to: &DataType, overflow: Overflow) -> Option<Term> {
        let term = self.term(value)?;
        // The device holds a dictionary's values. With short keys, packing them may fail on the CPU.
        if let DataType::Dictionary(keys, values) = to {
            let only_packs = term.data_type.is_string() && values.is_string();
            let is_sure = only_packs && keys.primitive_width()? >= 4;
            return term.cast(&encoding_of(to)?.flat_type(), overflow).filter(|_| is_sure);
        }
        // Arrow casts all of a dictionary's values, even those that no row has.
        let only_unpacks = term.data_type == *to || (term.data_type.is_string() && to.is_string());
        (only_unpacks || !self.is_dictionary(value)).then(|| term.cast(to, overflow))?
    }

    /// The expressions that give a boolean, and are no binary operators.
    fn test(&mut self, expr: &Expr) -> Option<Term> {
        let (test, is_negated) = if let Some(list) = expr.downcast_ref::<InListExpr>() {
            (self.term(list.expr())?.within(&self.terms(list.list())?)?, list.negated())
        } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let matches = if like.case_insensitive() { Term::ilike } else { Term::like };
            (matches(&self.term(like.expr())?, &self.term(like.pattern())?)?, like.negated())
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            (self.term(not.arg())?, true)
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            (self.term(test.arg())?.test_for_null(), false)
        } else {
            (self.term(expr.downcast_ref::<IsNotNullExpr>()?.arg())?.test_for_null(), true)
        };
        if is_negated { test.not() } else { Some(test) }
    }

    fn flat_type(&self, expr: &dyn PhysicalExpr) -> Option<DataType> {
        Some(encoding_of(&expr.data_type(self.schema).ok()?)?.flat_type())
    }

    fn is_dictionary(&self, expr: &Expr) -> bool {
        matches!(expr.data_type(self.schema), Ok(DataType::Dictionary(..)))
    }
}

fn operate(
    left: &Term,
    operator: Operator,
    right: &Term,
    result: &DataType,
    overflow: Overflow,
) -> Option<Term> {
    let arithmetic = |operation| left.arithmetic(operation, right, result, overflow);
    match operator {
        Operator::And => left.and(right),
        Operator::Or => left.or(right),
        Operator::Eq => left.compare(Outcomes::Equal, right),
        Operator::NotEq => left.compare(Outcomes::Unequal, right),
        Operator::Lt => left.compare(Outcomes::Less, right),
        Operator::LtEq => left.compare(Outcomes::AtMost, right),
        Operator::Gt => left.compare(Outcomes::Greater, right),
        Operator::GtEq => left.compare(Outcomes::AtLeast, right),
        Operator::IsDistinctFrom => left.distinct_from(right),
        Operator::IsNotDistinctFrom => left.distinct_from(right)?.not(),
        Operator::Plus | Operator::Minus if left.data_type.is_temporal() => {
            left.add_time(right, operator == Operator::Minus, result)
        }
        Operator::Plus => arithmetic(Arithmetic::Add),
        Operator::Minus => arithmetic(Arithmetic::Subtract),
        Operator::Multiply => arithmetic(Arithmetic::Multiply),
        Operator::Divide => arithmetic(Arithmetic::Divide),
        Operator::Modulo => arithmetic(Arithmetic::Remainder),
        Operator::BitwiseAnd => left.bitwise(Arithmetic::BitAnd, right),
        Operator::BitwiseOr => left.bitwise(Arithmetic::BitOr, right),
        Operator::BitwiseXor => left.bitwise(Arithmetic::BitXor, right),
        Operator::BitwiseShiftLeft => left.bitwise(Arithmetic::ShiftLeft, right),
        Operator::BitwiseShiftRight => left.bitwise(Arithmetic::ShiftRight, right),
        Operator::StringConcat => Term::concat(&[left, right], false, result),
        Operator::LikeMatch => left.like(right),
        Operator::NotLikeMatch => left.like(right)?.not(),
        Operator::ILikeMatch => left.ilike(right),
        Operator::NotILikeMatch => left.ilike(right)?.not(),
        _ => None,
    }
}

/// `None` unless the device holds the values themselves.
pub fn encoding_of(data_type: &DataType) -> Option<ColumnEncoding> {
    ColumnEncoding::payload(data_type).ok().filter(ColumnEncoding::keeps_order)
}

fn flat(array: &ArrayRef) -> Option<ArrayRef> {
    encoding_of(array.data_type())?.flatten(array).ok()
}
