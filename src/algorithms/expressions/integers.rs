//! Arithmetic on the integers that numbers, dates and times are stored as, and checks of their range.

use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, i256};

use super::term::{Kind, Operation, Term};
use crate::algorithms::integer_sums::{range_of, width_range};
use crate::device::kernels::instructions::{Opcode, Outcomes};
use crate::device::kernels::{Arithmetic, Form};

/// The types that hold any integer between two steps, of up to 128 and 256 bits.
pub const WIDEST: DataType = DataType::Decimal128(38, 0);
pub const WIDEST_256: DataType = DataType::Decimal256(76, 0);

/// What becomes of a number that does not fit its type.
#[derive(Clone, Copy, PartialEq)]
pub enum Overflow {
    Fails,
    /// A sum, difference or product of integers wraps; a cast gives null.
    Passes,
}

impl From<i128> for Term {
    fn from(value: i128) -> Term {
        Term::literal(&WIDEST, Form::Signed, &value.to_le_bytes())
    }
}

impl From<&Term> for Term {
    fn from(term: &Term) -> Term {
        term.clone()
    }
}

/// These methods are exact for operands so small that no result exceeds 128 bits.
impl Term {
    pub fn plus(&self, other: impl Into<Term>) -> Term {
        self.exactly(Arithmetic::Add, other.into(), 0, i128::checked_add)
    }

    pub fn minus(&self, other: impl Into<Term>) -> Term {
        self.exactly(Arithmetic::Subtract, other.into(), 0, i128::checked_sub)
    }

    pub fn times(&self, other: impl Into<Term>) -> Term {
        self.exactly(Arithmetic::Multiply, other.into(), 1, i128::checked_mul)
    }

    /// Divides by a positive number, and rounds toward zero.
    pub(super) fn over(&self, divisor: i128) -> Term {
        self.exactly(Arithmetic::Divide, divisor.into(), 1, i128::checked_div)
    }

    /// Divides by a positive number, and rounds down.
    pub(super) fn floor_over(&self, divisor: i128) -> Term {
        self.exactly(Arithmetic::DivideDown, divisor.into(), 1, i128::checked_div_euclid)
    }

    /// The greatest multiple of `step` that is not above this number.
    pub(super) fn floor_to(&self, step: i128) -> Term {
        self.floor_over(step).times(step)
    }

    /// The remainder of [`Self::floor_over`], which is never negative.
    pub(super) fn modulo(&self, divisor: i128) -> Term {
        self.minus(self.floor_to(divisor))
    }

    fn exactly(
        &self,
        operation: Arithmetic,
        other: Term,
        identity: i128,
        fold: fn(i128, i128) -> Option<i128>,
    ) -> Term {
        let constants = self.as_integer().zip(other.as_integer());
        match constants.and_then(|(a, b)| fold(a, b)) {
            Some(constant) => constant.into(),
            None if other.as_integer() == Some(identity) => self.clone(),
            None => Term::step(Opcode::Wrapping, operation as u32, &WIDEST, &[self, &other]),
        }
    }
}

impl Term {
    pub(super) fn is_wide(&self) -> bool {
        self.stored().form == Form::Wide
    }

    /// A constant of 256 bits if `is_wide`. Otherwise returns `None` unless 128 bits hold it.
    pub(super) fn number(value: i256, is_wide: bool) -> Option<Term> {
        let wide = || Term::literal(&WIDEST_256, Form::Wide, &value.to_le_bytes());
        if is_wide { Some(wide()) } else { value.to_i128().map(Term::from) }
    }

    /// The result is in doubt unless it fits the width of `result`.
    pub(super) fn checked(&self, operation: Arithmetic, other: &Term, result: &DataType) -> Term {
        let operation = match result {
            DataType::Decimal256(..) => Operation::Wide(operation),
            _ => Operation::Step(Opcode::Checked, operation as u32),
        };
        Term::apply(operation, result, &[self, other])
    }

    /// Compares the integers that two terms of the same width class are stored as.
    pub(super) fn is(&self, outcomes: Outcomes, other: impl Into<Term>) -> Term {
        Term::step(Opcode::Compare, outcomes as u32, &DataType::Boolean, &[self, &other.into()])
    }

    /// Adds to the integer that this term is stored as. The sum is null if it overflows the type's
    /// width, whatever a decimal's precision.
    pub fn offset_by(&self, addend: i256) -> Option<Term> {
        let (own, addend) = (&self.data_type, Term::number(addend, self.is_wide())?);
        if self.stored().width >= 16 {
            return Some(self.checked(Arithmetic::Add, &addend, own));
        }
        let sum = self.checked(Arithmetic::Add, &addend, &WIDEST);
        Some(sum.bounded(&width_range(own), Overflow::Passes).retyped(own))
    }

    /// The same integer as a value of `to`, if it is within that type's range.
    pub fn confined_to(&self, to: &DataType, overflow: Overflow) -> Term {
        let term = match (self.is_wide(), matches!(to, DataType::Decimal256(..))) {
            (true, false) => Term::step(Opcode::ToInteger, 0, &WIDEST, &[self]),
            (false, true) => self.checked(Arithmetic::Add, &0.into(), &WIDEST_256),
            _ => self.clone(),
        };
        term.bounded(&range_of(to), overflow).retyped(to)
    }

    /// This integer where it is within `range`. A bound that is known to hold is not checked.
    pub(super) fn bounded(&self, range: &RangeInclusive<i256>, overflow: Overflow) -> Term {
        let opcode = if overflow == Overflow::Fails { Opcode::Require } else { Opcode::NullUnless };
        let own = self.known_range();
        let bounds = [
            (Outcomes::AtLeast, *range.start(), range.start() > own.start()),
            (Outcomes::AtMost, *range.end(), range.end() < own.end()),
        ];
        let needed = bounds.into_iter().filter(|(.., is_needed)| *is_needed);
        needed.fold(self.clone(), |term, (outcomes, bound, _)| {
            let bound = Term::number(bound, self.is_wide()).expect("the width holds the bound");
            Term::step(opcode, outcomes as u32, &self.data_type, &[&term, &bound])
        })
    }

    /// The range of the type's width, or less if this term is the result of [`Self::bounded`].
    fn known_range(&self) -> RangeInclusive<i256> {
        let (mut least, mut most) = width_range(&self.data_type).into_inner();
        let mut term = self;
        while let Kind::Apply(Operation::Step(Opcode::Require | Opcode::NullUnless, test), operands) =
            &term.node.kind
            && let Some(bound) = operands[1].as_integer().map(i256::from_i128)
        {
            if *test == Outcomes::AtLeast as u32 {
                least = least.max(bound);
            } else if *test == Outcomes::AtMost as u32 {
                most = most.min(bound);
            }
            term = &operands[0];
        }
        least..=most
    }
}
