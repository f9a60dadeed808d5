//! The arithmetic operators, step for step as Arrow's kernels compute them.

use std::mem::discriminant;

use arrow::datatypes::{DataType, i256};

use super::integers::Overflow;
use super::term::Term;
use crate::columns::precision_and_scale;
use crate::device::kernels::instructions::Opcode;
use crate::device::kernels::{Arithmetic, Form};

/// The numbers that the device computes with.
#[derive(Clone, Copy)]
pub enum Number {
    Integer,
    Float,
    Decimal { precision: u8, scale: u8 },
}

impl Number {
    pub fn of(data_type: &DataType) -> Option<Number> {
        if let Some((precision, scale)) = precision_and_scale(data_type) {
            return Some(Number::Decimal { precision, scale: scale.try_into().ok()? });
        }
        match data_type {
            DataType::Float32 | DataType::Float64 => Some(Number::Float),
            _ => data_type.is_integer().then_some(Number::Integer),
        }
    }

    pub fn scale(self) -> u8 {
        if let Number::Decimal { scale, .. } = self { scale } else { 0 }
    }
}

impl Term {
    /// One of SQL's five operators on numbers. `result` is the type that Arrow gives.
    pub fn arithmetic(
        &self,
        operation: Arithmetic,
        other: &Term,
        result: &DataType,
        overflow: Overflow,
    ) -> Option<Term> {
        use Arithmetic::*;
        let [left, right, number] = [&self.data_type, &other.data_type, result].map(Number::of);
        let (left, right, number) = (left?.scale(), right?.scale(), number?);
        let is_alike = |term: &Term| discriminant(&term.data_type) == discriminant(result);
        if !is_alike(self) || !is_alike(other) {
            return None;
        }
        let Number::Decimal { scale, .. } = number else {
            let wraps = overflow == Overflow::Passes && !matches!(operation, Divide | Remainder);
            let opcode = if wraps { Opcode::Wrapping } else { Opcode::Checked };
            return Some(Term::step(opcode, operation as u32, result, &[self, other]));
        };
        let (left_digits, right_digits) = match operation {
            Multiply => (0, 0),
            Divide => ((scale + right).checked_sub(left)?, 0),
            _ => (scale.checked_sub(left)?, scale.checked_sub(right)?),
        };
        let other = other.shifted(right_digits, result)?;
        Some(self.shifted(left_digits, result)?.checked(operation, &other, result))
    }

    /// One of the bitwise operators on integers.
    pub fn bitwise(&self, operation: Arithmetic, other: &Term) -> Option<Term> {
        let result =
            Term::step(Opcode::Wrapping, operation as u32, &self.data_type, &[self, other]);
        (self.data_type.is_integer() && self.data_type == other.data_type).then_some(result)
    }

    pub fn negate(&self) -> Option<Term> {
        let (zero, subtract) = (Term::from(0), Arithmetic::Subtract);
        Some(match Number::of(&self.data_type) {
            Some(Number::Float) => self.with_bits(Arithmetic::BitXor, self.sign_bit()),
            Some(Number::Integer) => {
                Term::step(Opcode::Wrapping, subtract as u32, &self.data_type, &[&zero, self])
            }
            None if !matches!(self.data_type, DataType::Duration(_)) => return None,
            _ => zero.checked(subtract, self, &self.data_type),
        })
    }

    pub(super) fn sign_bit(&self) -> i128 {
        1 << (8 * self.stored().width - 1)
    }

    /// Applies a bitwise operator to the bits of a float.
    pub(super) fn with_bits(&self, operation: Arithmetic, mask: i128) -> Term {
        let bits = Term::step(
            Opcode::Wrapping,
            operation as u32,
            &DataType::UInt64,
            &[self, &mask.into()],
        );
        bits.retyped(&self.data_type)
    }

    /// A constant of this float's type.
    pub(super) fn float(&self, value: f64) -> Term {
        match self.data_type {
            DataType::Float32 => {
                Term::literal(&self.data_type, Form::Float, &(value as f32).to_le_bytes())
            }
            _ => Term::literal(&self.data_type, Form::Float, &value.to_le_bytes()),
        }
    }

    /// Applies `operation` to this float and a constant.
    pub(super) fn by_float(&self, operation: Arithmetic, value: f64) -> Term {
        self.checked(operation, &self.float(value), &self.data_type)
    }

    /// Appends `digits` zeros to the number, which must then fit the width of `within`.
    pub(super) fn shifted(&self, digits: u8, within: &DataType) -> Option<Term> {
        match digits {
            0 => Some(self.clone()),
            _ => self.by_power(Arithmetic::Multiply, digits, within),
        }
    }

    /// Applies `operation` to the number and a power of ten, within the width of `within`.
    pub(super) fn by_power(
        &self,
        operation: Arithmetic,
        digits: u8,
        within: &DataType,
    ) -> Option<Term> {
        let power = i256::from(10).checked_pow(digits.into())?;
        let power = Term::number(power, matches!(within, DataType::Decimal256(..)))?;
        Some(self.checked(operation, &power, within))
    }
}
