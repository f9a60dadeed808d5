//! Arithmetic and casts, step for step as Arrow's kernels do them.

use std::mem::discriminant;
use std::ops::RangeInclusive;

use arrow::datatypes::DataType;

use super::term::Term;
use crate::columns::is_text;
use crate::device::kernels::{Arithmetic, Form, Formula, Node, Operation, Outcomes, Type};

/// The type that holds any integer or decimal between two steps.
const WIDEST: DataType = DataType::Decimal128(38, 0);

/// What becomes of a number that does not fit its type.
#[derive(Clone, Copy, PartialEq)]
pub enum Overflow {
    Fails,
    /// A sum, difference or product of integers wraps; a cast gives null.
    Passes,
}

/// The numbers that the device computes with.
#[derive(Clone, Copy)]
enum Number {
    Integer,
    Float,
    Decimal { precision: u8, scale: u8 },
}

impl Number {
    fn of(data_type: &DataType) -> Option<Number> {
        use DataType::*;
        match *data_type {
            Float32 | Float64 => Some(Number::Float),
            Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale) => {
                Some(Number::Decimal { precision, scale: scale.try_into().ok()? })
            }
            _ => data_type.is_integer().then_some(Number::Integer),
        }
    }

    fn scale(self) -> u8 {
        if let Number::Decimal { scale, .. } = self { scale } else { 0 }
    }
}

impl Term {
    /// `result` is the type that Arrow gives.
    pub fn arithmetic(
        self,
        operation: Arithmetic,
        other: Term,
        result: &DataType,
        overflow: Overflow,
    ) -> Option<Term> {
        use Arithmetic::*;
        let [left, right, number] = [&self.data_type, &other.data_type, result].map(Number::of);
        let (left, right, number) = (left?.scale(), right?.scale(), number?);
        let is_alike = |term: &Term| discriminant(&term.data_type) == discriminant(result);
        if !is_alike(&self) || !is_alike(&other) {
            return None;
        }
        let Number::Decimal { scale, .. } = number else {
            let wraps = overflow == Overflow::Passes && !matches!(operation, Divide | Remainder);
            let operation =
                if wraps { Operation::Wrapping(operation) } else { Operation::Checked(operation) };
            return Some(Term::apply(operation, result, [self, other]));
        };
        let (left_digits, right_digits) = match operation {
            Add | Subtract | Remainder => (scale.checked_sub(left)?, scale.checked_sub(right)?),
            Multiply => (0, 0),
            Divide => ((scale + right).checked_sub(left)?, 0),
        };
        let operands = [self.shifted(left_digits, result)?, other.shifted(right_digits, result)?];
        Some(Term::apply(Operation::Checked(operation), result, operands))
    }

    pub fn negate(self) -> Option<Term> {
        let data_type = self.data_type.clone();
        let operation = match Number::of(&data_type)? {
            Number::Float => return Some(Term::apply(Operation::NegateFloat, &data_type, [self])),
            Number::Integer => Operation::Wrapping(Arithmetic::Subtract),
            Number::Decimal { .. } => Operation::Checked(Arithmetic::Subtract),
        };
        Some(Term::apply(operation, &data_type, [integer(0), self]))
    }

    pub fn cast(self, to: &DataType, overflow: Overflow) -> Option<Term> {
        use Number::*;
        let from = &self.data_type;
        if from == to || (is_text(from) && is_text(to) && (from.is_string() || !to.is_string())) {
            return Some(Term { data_type: to.clone(), ..self });
        }
        let double = |term| Term::apply(Operation::ToFloat, &DataType::Float64, [term]);
        let (source, target) = (Number::of(from)?, Number::of(to)?);
        let (whole, overflow) = match (source, target) {
            (Integer | Float, Float) => return Some(Term::apply(Operation::ToFloat, to, [self])),
            (Decimal { scale, .. }, Float) => {
                return double(self).scaled(Arithmetic::Divide, scale).cast(to, overflow);
            }
            (Float, Integer) => (Term::apply(Operation::Truncate, &WIDEST, [self]), overflow),
            (Float, Decimal { scale, .. }) => {
                let scaled = double(self).scaled(Arithmetic::Multiply, scale);
                (Term::apply(Operation::Round, &WIDEST, [scaled]), overflow)
            }
            (Integer, Integer) => (self, overflow),
            // Even by one, since Arrow first cuts the integer to the decimal's width.
            (Integer, Decimal { scale, .. }) => {
                (self.by_power(Arithmetic::Multiply, scale, to)?, overflow)
            }
            (Decimal { scale, .. }, Integer) => {
                (self.by_power(Arithmetic::Divide, scale, &WIDEST)?, overflow)
            }
            // Arrow may trust the precision that a column declares, and then gives no null.
            (Decimal { scale: before, .. }, Decimal { scale: after, .. }) => {
                let rescaled = match after.checked_sub(before) {
                    Some(digits) => self.shifted(digits, &WIDEST)?,
                    None => {
                        let operands = [self, power_of_ten(before - after)?];
                        Term::apply(Operation::DivideRounding, &WIDEST, operands)
                    }
                };
                (rescaled, Overflow::Fails)
            }
        };
        Some(whole.confined_to(to, overflow))
    }

    /// An integer or a decimal's digits, as a value of `to` if they are within its range.
    fn confined_to(self, to: &DataType, overflow: Overflow) -> Term {
        let range = range_of(to);
        let own = self.data_type.is_integer().then(|| range_of(&self.data_type));
        if own.is_some_and(|own| range.contains(own.start()) && range.contains(own.end())) {
            return Term::apply(Operation::Widen, to, [self]);
        }
        let check = match overflow {
            Overflow::Fails => Operation::Require,
            Overflow::Passes => Operation::NullUnless,
        };
        let above = Term::apply(check(Outcomes::AtLeast), &WIDEST, [self, integer(*range.start())]);
        Term::apply(check(Outcomes::AtMost), to, [above, integer(*range.end())])
    }

    /// Appends `digits` zeros to the number, which must then fit the width of `within`.
    fn shifted(self, digits: u8, within: &DataType) -> Option<Term> {
        if digits == 0 { Some(self) } else { self.by_power(Arithmetic::Multiply, digits, within) }
    }

    fn by_power(self, operation: Arithmetic, digits: u8, within: &DataType) -> Option<Term> {
        let operands = [self, power_of_ten(digits)?];
        Some(Term::apply(Operation::Checked(operation), within, operands))
    }

    /// A double times, or divided by, a power of ten.
    fn scaled(self, operation: Arithmetic, digits: u8) -> Term {
        let power = 10_f64.powi(digits.into()).to_le_bytes();
        let operands = [self, number(DataType::Float64, Form::Float, &power)];
        Term::apply(Operation::Checked(operation), &DataType::Float64, operands)
    }
}

/// The range of an integer type, or of a decimal's digits.
fn range_of(data_type: &DataType) -> RangeInclusive<i128> {
    if let Some(Number::Decimal { precision, .. }) = Number::of(data_type) {
        let most = 10_i128.saturating_pow(precision.into()) - 1;
        return -most..=most;
    }
    let values = 1 << (8 * data_type.primitive_width().expect("integers are primitive"));
    if data_type.is_signed_integer() { -values / 2..=values / 2 - 1 } else { 0..=values - 1 }
}

fn power_of_ten(digits: u8) -> Option<Term> {
    10_i128.checked_pow(digits.into()).map(integer)
}

fn integer(value: i128) -> Term {
    number(WIDEST, Form::Signed, &value.to_le_bytes())
}

fn number(data_type: DataType, form: Form, bytes: &[u8]) -> Term {
    let result = Type { form, width: bytes.len() };
    Term { data_type, formula: Formula { result, node: Node::Constant(bytes.to_vec()) } }
}
