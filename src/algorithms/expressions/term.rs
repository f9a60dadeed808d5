//! Expressions over Arrow's flat types, as graphs of the device's operations.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalUnit};

use crate::columns::{Layout, VIEW_BYTES};
use crate::device::kernels::instructions::{Opcode, TextBuilder, Type};
use crate::device::kernels::{Arithmetic, Form};

const MOST_DEPTH: usize = 512;

/// An expression, and the type that it gives. Methods return `None` for types that they do not
/// support. A term that is used several times in another is evaluated once.
#[derive(Clone)]
pub struct Term {
    pub data_type: DataType,
    pub(super) node: Arc<Node>,
}

pub(super) struct Node {
    pub result: Type,
    pub kind: Kind,
    /// The most operations on a path from this node to a leaf.
    depth: usize,
}

pub(super) enum Kind {
    Column(usize),
    Null,
    Doubt,
    /// One value, laid out as in a column.
    Constant(Arc<[u8]>),
    /// A constant that is known only while the query runs.
    Parameter(Box<dyn Fn() -> Option<ArrayRef> + Send + Sync>),
    Apply(Operation, Vec<Term>),
}

#[derive(Clone, Copy)]
pub(super) enum Operation {
    /// An instruction of the interpreter, and its argument.
    Step(Opcode, u32),
    /// New strings need kernels of their own.
    Build(TextBuilder),
    /// Arithmetic on 256 bits needs a kernel of its own.
    Wide(Arithmetic),
}

impl Term {
    pub fn column(index: usize, data_type: &DataType) -> Option<Term> {
        Some(Term::new(data_type, stored_as(data_type)?, Kind::Column(index)))
    }

    pub fn null(data_type: &DataType) -> Option<Term> {
        Some(Term::new(data_type, stored_as(data_type)?, Kind::Null))
    }

    /// The first value of `array`.
    pub fn constant(array: &ArrayRef) -> Option<Term> {
        let (data_type, stored) = (array.data_type(), stored_as(array.data_type())?);
        if array.logical_null_count() > 0 {
            return Term::null(data_type);
        }
        Some(match stored.form {
            Form::Bit => Term::boolean(array.as_boolean().value(0)),
            Form::View => {
                let text = cast(array, &DataType::BinaryView).ok()?;
                Term::bytes(text.as_binary_view().value(0)).retyped(data_type)
            }
            form => {
                let data = array.to_data();
                Term::literal(data_type, form, &data.buffers()[0][..stored.width as usize])
            }
        })
    }

    /// A constant that `value` gives anew for each batch. If it gives none, that is in doubt.
    pub fn parameter(
        data_type: &DataType,
        value: impl Fn() -> Option<ArrayRef> + Send + Sync + 'static,
    ) -> Option<Term> {
        Some(Term::new(data_type, stored_as(data_type)?, Kind::Parameter(Box::new(value))))
    }

    pub(super) fn boolean(value: bool) -> Term {
        Term::literal(&DataType::Boolean, Form::Bit, &[value.into()])
    }

    /// A constant string, or a table that an instruction reads.
    pub(super) fn bytes(bytes: impl AsRef<[u8]>) -> Term {
        Term::literal(&DataType::BinaryView, Form::Bytes, bytes.as_ref())
    }

    pub(super) fn literal(data_type: &DataType, form: Form, bytes: &[u8]) -> Term {
        let result = Type { form, width: bytes.len() as u32 };
        Term::new(data_type, result, Kind::Constant(bytes.into()))
    }

    /// A term of this one's type that has no operands.
    pub(super) fn alike(&self, kind: Kind) -> Term {
        Term::new(&self.data_type, self.stored(), kind)
    }

    /// `data_type` is flat.
    pub(super) fn apply(operation: Operation, data_type: &DataType, operands: &[&Term]) -> Term {
        let result = stored_as(data_type).expect("terms have flat types");
        let operands = operands.iter().map(|&operand| operand.clone()).collect();
        Term::new(data_type, result, Kind::Apply(operation, operands))
    }

    pub(super) fn step(opcode: Opcode, argument: u32, result: &DataType, of: &[&Term]) -> Term {
        Term::apply(Operation::Step(opcode, argument), result, of)
    }

    fn new(data_type: &DataType, result: Type, kind: Kind) -> Term {
        let operands = if let Kind::Apply(_, operands) = &kind { &operands[..] } else { &[] };
        let depth = operands.iter().map(|operand| operand.node.depth + 1).max().unwrap_or(0);
        Term { data_type: data_type.clone(), node: Arc::new(Node { result, kind, depth }) }
    }

    /// Returns `None` if the term is too deep to recurse over. Whatever builds on a term without
    /// bound must ask.
    pub fn shallow(self) -> Option<Term> {
        (self.node.depth <= MOST_DEPTH).then_some(self)
    }

    /// The same value under a flat type that holds it as it is, which costs nothing.
    pub(super) fn retyped(&self, data_type: &DataType) -> Term {
        Term { data_type: data_type.clone(), node: Arc::clone(&self.node) }
    }

    pub(super) fn stored(&self) -> Type {
        stored_as(&self.data_type).expect("terms have flat types")
    }

    pub(super) fn as_bytes(&self) -> Option<&[u8]> {
        if let Kind::Constant(bytes) = &self.node.kind { Some(bytes) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes().filter(|_| self.data_type.is_string())?).ok()
    }

    /// A constant number as the device holds it: a float as its bits, and a decimal as its digits.
    pub fn as_integer(&self) -> Option<i128> {
        let bytes = self.as_bytes()?;
        let is_negative = match self.node.result.form {
            Form::Signed => *bytes.last()? >= 0x80,
            Form::Bit | Form::Unsigned | Form::Float => false,
            _ => return None,
        };
        let mut extended = [if is_negative { 0xff } else { 0 }; 16];
        extended[..bytes.len()].copy_from_slice(bytes);
        Some(i128::from_le_bytes(extended))
    }
}

fn stored_as(data_type: &DataType) -> Option<Type> {
    let width = match Layout::of(data_type)? {
        Layout::Bits => return Some(Type { form: Form::Bit, width: 0 }),
        Layout::Strings { .. } => return Some(Type { form: Form::View, width: VIEW_BYTES as u32 }),
        Layout::Fixed { width } => width.try_into().ok()?,
    };
    let form = match data_type {
        DataType::Null => Form::Null,
        DataType::Interval(IntervalUnit::DayTime) => Form::DayTime,
        DataType::Interval(IntervalUnit::MonthDayNano) => Form::MonthDayNano,
        DataType::FixedSizeBinary(_) => Form::Bytes,
        DataType::Decimal256(..) => Form::Wide,
        float if float.is_floating() => Form::Float,
        integer if integer.is_unsigned_integer() => Form::Unsigned,
        _ => Form::Signed,
    };
    Some(Type { form, width })
}
