//! Reads DataFusion's expressions as the device's terms.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal,
    NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use crate::algorithms::{Evaluation, Overflow, Term};
use crate::columns::{ColumnEncoding, is_text};
use crate::corrections::{Opaque, Verbatim};
use crate::device::kernels::{Arithmetic, Outcomes};
use crate::operators::Expr;

/// Bounds the recursion here and in the assembler, and the copies of an IN list's subject.
const MOST_NODES: usize = 512;

/// Keeps the rows for which `predicate` is true, and of those the `picked` columns. `None` unless
/// the device gives exactly what DataFusion would.
pub fn compile_filter(
    predicate: &Expr,
    picked: Vec<usize>,
    schema: &SchemaRef,
) -> Option<Evaluation> {
    Evaluation::filter(&compile(predicate, schema)?, picked)
}

/// Like [`compile_filter`], for the values of `exprs`.
pub fn compile_projection(exprs: &[Expr], schema: &SchemaRef) -> Option<Evaluation> {
    // A program gives no strings, but a column of one string needs none.
    let text_of = |expr: &Expr| {
        let value = expr.downcast_ref::<Literal>()?.value().to_array().ok()?;
        encoding_of(value.data_type())?
            .flatten(&value)
            .ok()
            .filter(|flat| is_text(flat.data_type()))
    };
    let computed = exprs.iter().filter(|expr| !expr.is::<Column>() && text_of(expr).is_none());
    let terms = computed.map(|expr| compile(expr, schema)).collect::<Option<Vec<_>>>()?;
    let constants = exprs.iter().filter_map(text_of).collect();
    let (mut computed_at, mut constants_at) =
        (schema.fields().len().., schema.fields().len() + terms.len()..);
    let place = |expr: &Expr| match expr.downcast_ref::<Column>() {
        Some(column) => Some(column.index()),
        None if text_of(expr).is_some() => constants_at.next(),
        None => computed_at.next(),
    };
    Evaluation::projection(&terms, constants, exprs.iter().map(place).collect::<Option<_>>()?)
}

fn compile(expr: &Expr, schema: &SchemaRef) -> Option<Term> {
    let term = Compiler { schema, nodes: 0 }.term(expr)?;
    // Some faults lie in the types, such as a product's scale, and show without any row.
    let no_rows = expr.evaluate(&RecordBatch::new_empty(Arc::clone(schema))).ok()?;
    (no_rows.data_type() == term.data_type).then_some(term)
}

struct Compiler<'a> {
    schema: &'a SchemaRef,
    nodes: usize,
}

impl Compiler<'_> {
    fn term(&mut self, expr: &Expr) -> Option<Term> {
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            return None;
        }
        if let Some(column) = expr.downcast_ref::<Column>() {
            let encoding = encoding_of(&column.data_type(self.schema).ok()?)?;
            return Term::column(column.index(), encoding.flat_type());
        }
        if let Some(literal) = expr.downcast_ref::<Literal>() {
            let value = literal.value().to_array().ok()?;
            return Term::constant(&encoding_of(value.data_type())?.flatten(&value).ok()?);
        }
        // DataFusion would have folded it unless it fails, and has rules of its own for scalars.
        if collect_columns(expr).is_empty() {
            return None;
        }
        if let Some(binary) = expr.downcast_ref() {
            self.binary(binary)
        } else if let Some(list) = expr.downcast_ref() {
            self.in_list(list)
        } else if let Some(like) = expr.downcast_ref() {
            self.like(like)
        } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            let overflow =
                if cast.cast_options().safe { Overflow::Passes } else { Overflow::Fails };
            self.cast(cast.expr(), cast.cast_type(), overflow)
        } else if let Some(cast) = expr.downcast_ref::<TryCastExpr>() {
            self.cast(cast.expr(), cast.cast_type(), Overflow::Passes)
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            self.term(not.arg())?.not()
        } else if let Some(negative) = expr.downcast_ref::<NegativeExpr>() {
            self.term(negative.arg())?.negate()
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Some(self.term(test.arg())?.test_for_null())
        } else if let Some(call) = ScalarFunctionExpr::try_downcast_func::<Opaque>(expr.as_ref()) {
            self.term(&call.args()[0])
        } else if let Some(call) = ScalarFunctionExpr::try_downcast_func::<Verbatim>(expr.as_ref())
        {
            self.term(call.args().first()?)
        } else {
            self.term(expr.downcast_ref::<IsNotNullExpr>()?.arg())?.test_for_null().not()
        }
    }

    fn binary(&mut self, binary: &BinaryExpr) -> Option<Term> {
        let (left, right) = (self.term(binary.left())?, self.term(binary.right())?);
        // In a dictionary, DataFusion tells -0 from +0.
        if left.data_type.is_floating()
            && binary.children().iter().any(|side| self.is_dictionary(side))
        {
            return None;
        }
        let operation = match binary.op() {
            Operator::And => return left.and(right),
            Operator::Or => return left.or(right),
            Operator::Eq => return left.compare(Outcomes::Equal, right),
            Operator::NotEq => return left.compare(Outcomes::Unequal, right),
            Operator::Lt => return left.compare(Outcomes::Less, right),
            Operator::LtEq => return left.compare(Outcomes::AtMost, right),
            Operator::Gt => return left.compare(Outcomes::Greater, right),
            Operator::GtEq => return left.compare(Outcomes::AtLeast, right),
            Operator::IsDistinctFrom => return left.distinct_from(right),
            Operator::IsNotDistinctFrom => return left.distinct_from(right)?.not(),
            Operator::Plus => Arithmetic::Add,
            Operator::Minus => Arithmetic::Subtract,
            Operator::Multiply => Arithmetic::Multiply,
            Operator::Divide => Arithmetic::Divide,
            Operator::Modulo => Arithmetic::Remainder,
            _ => return None,
        };
        // The flag has no getter.
        let wraps = *binary == binary.clone().with_fail_on_overflow(false);
        let overflow = if wraps { Overflow::Passes } else { Overflow::Fails };
        left.arithmetic(operation, right, &binary.data_type(self.schema).ok()?, overflow)
    }

    fn in_list(&mut self, list: &InListExpr) -> Option<Term> {
        let (first, others) = list.list().split_first()?;
        let mut found = self.term(list.expr())?.identical_to(self.term(first)?)?;
        for item in others {
            found = found.or(self.term(list.expr())?.identical_to(self.term(item)?)?)?;
        }
        if list.negated() { found.not() } else { Some(found) }
    }

    fn like(&mut self, like: &LikeExpr) -> Option<Term> {
        let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
        let prefix = prefix_of(pattern).filter(|_| !like.case_insensitive())?;
        let matches = self.term(like.expr())?.starts_with(&prefix)?;
        if like.negated() { matches.not() } else { Some(matches) }
    }

    fn cast(&mut self, value: &Expr, to: &DataType, overflow: Overflow) -> Option<Term> {
        let term = self.term(value)?;
        // Arrow casts all of a dictionary's values, even those that no row has.
        let only_unpacks = term.data_type == *to || (term.data_type.is_string() && to.is_string());
        (only_unpacks || !self.is_dictionary(value)).then(|| term.cast(to, overflow))?
    }

    fn is_dictionary(&self, expr: &Expr) -> bool {
        matches!(expr.data_type(self.schema), Ok(DataType::Dictionary(..)))
    }
}

/// `None` unless the device holds the values themselves.
fn encoding_of(data_type: &DataType) -> Option<ColumnEncoding> {
    ColumnEncoding::payload(data_type).ok().filter(ColumnEncoding::keeps_order)
}

/// What a LIKE pattern asks a string to begin with, if that is all it asks.
fn prefix_of(pattern: &str) -> Option<String> {
    let (mut prefix, mut rest) = (String::new(), pattern.chars());
    loop {
        match rest.next()? {
            '%' => return rest.next().is_none().then_some(prefix),
            '_' => return None,
            '\\' => prefix.push(rest.next()?),
            letter => prefix.push(letter),
        }
    }
}
