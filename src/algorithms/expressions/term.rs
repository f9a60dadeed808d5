//! Expressions over Arrow's flat types: columns, constants, comparisons and logic.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalUnit};

use crate::columns::{Layout, VIEW_BYTES, is_text};
use crate::device::kernels::{Form, Formula, Node, Operation, Outcomes, Type};

/// A formula, and the type that it gives. Methods return `None` for types that they do not support.
#[derive(Clone)]
pub struct Term {
    pub data_type: DataType,
    pub(super) formula: Formula,
}

impl Term {
    pub fn column(index: usize, data_type: DataType) -> Option<Term> {
        let formula = Formula { result: stored_as(&data_type)?, node: Node::Column(index) };
        Some(Term { data_type, formula })
    }

    /// The first value of `array`.
    pub fn constant(array: &ArrayRef) -> Option<Term> {
        let (data_type, stored) = (array.data_type().clone(), stored_as(array.data_type())?);
        if array.logical_null_count() > 0 {
            return Some(Term { data_type, formula: Formula { result: stored, node: Node::Null } });
        }
        let (form, bytes) = match stored.form {
            Form::Bit => (Form::Bit, vec![u8::from(array.as_boolean().value(0))]),
            Form::View => {
                let text = cast(array, &DataType::BinaryView).ok()?;
                (Form::Bytes, text.as_binary_view().value(0).to_vec())
            }
            form => (form, array.to_data().buffers()[0][..stored.width].to_vec()),
        };
        let result = Type { form, width: bytes.len() };
        Some(Term { data_type, formula: Formula { result, node: Node::Constant(bytes) } })
    }

    /// `data_type` is flat.
    pub(super) fn apply<const N: usize>(
        operation: Operation,
        data_type: &DataType,
        operands: [Term; N],
    ) -> Term {
        let result = stored_as(data_type).expect("terms have flat types");
        let node = Node::Apply(operation, operands.map(|term| term.formula).into());
        Term { data_type: data_type.clone(), formula: Formula { result, node } }
    }

    pub fn test_for_null(self) -> Term {
        Term::apply(Operation::IsNull, &DataType::Boolean, [self])
    }

    pub fn not(self) -> Option<Term> {
        let is_boolean = self.data_type == DataType::Boolean;
        is_boolean.then(|| Term::apply(Operation::Not, &DataType::Boolean, [self]))
    }

    pub fn and(self, other: Term) -> Option<Term> {
        self.connect(Operation::And, other)
    }

    pub fn or(self, other: Term) -> Option<Term> {
        self.connect(Operation::Or, other)
    }

    fn connect(self, operation: Operation, other: Term) -> Option<Term> {
        (self.data_type == DataType::Boolean).then(|| self.test(operation, other))?
    }

    /// Takes -0 for +0.
    pub fn compare(self, outcomes: Outcomes, other: Term) -> Option<Term> {
        self.test(Operation::Compare(outcomes), other)
    }

    /// Like [`Self::compare`], but a null differs from any value and equals a null.
    pub fn distinct_from(self, other: Term) -> Option<Term> {
        self.test(Operation::IsDistinct, other)
    }

    /// Equality that tells -0 from +0.
    pub fn identical_to(self, other: Term) -> Option<Term> {
        self.test(Operation::IsIdentical, other)
    }

    pub fn starts_with(self, prefix: &str) -> Option<Term> {
        let result = Type { form: Form::Bytes, width: prefix.len() };
        let formula = Formula { result, node: Node::Constant(prefix.into()) };
        let prefix = Term { data_type: self.data_type.clone(), formula };
        self.data_type.is_string().then(|| self.test(Operation::StartsWith, prefix))?
    }

    /// An operation that gives a boolean from two values of one type, whatever a string's layout.
    fn test(self, operation: Operation, other: Term) -> Option<Term> {
        let (a, b) = (&self.data_type, &other.data_type);
        let match_up = a == b || (is_text(a) && is_text(b));
        match_up.then(|| Term::apply(operation, &DataType::Boolean, [self, other]))
    }
}

fn stored_as(data_type: &DataType) -> Option<Type> {
    let width = match Layout::of(data_type)? {
        Layout::Bits => return Some(Type { form: Form::Bit, width: 0 }),
        Layout::Strings { .. } => return Some(Type { form: Form::View, width: VIEW_BYTES }),
        Layout::Fixed { width } => width,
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
