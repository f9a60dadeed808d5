//! DataFusion's mathematical functions whose results do not depend on a library's accuracy.

use arrow::datatypes::{DataType, i256};

use super::integers::Overflow;
use super::numbers::Number;
use super::term::{Kind, Term};
use crate::algorithms::integer_sums::range_of;
use crate::device::kernels::Arithmetic;
use crate::device::kernels::instructions::{FloatFunction, Opcode, Outcomes};

impl Term {
    pub fn abs(&self) -> Option<Term> {
        Some(match Number::of(&self.data_type)? {
            Number::Float => self.with_bits(Arithmetic::BitAnd, self.sign_bit() - 1),
            _ if self.data_type.is_unsigned_integer() => self.clone(),
            _ => {
                let negated = Term::from(0).checked(Arithmetic::Subtract, self, &self.data_type);
                self.beside_zero(Outcomes::Less)?.select(&negated, self)
            }
        })
    }

    /// Compares a number with zero, of either sign.
    pub fn beside_zero(&self, outcomes: Outcomes) -> Option<Term> {
        Number::of(&self.data_type)?;
        Some(self.is(outcomes, Term::number(i256::ZERO, self.is_wide())?))
    }

    pub fn test_for_nan(&self) -> Option<Term> {
        match Number::of(&self.data_type)? {
            Number::Float => Some(self.abs()?.is(Outcomes::Greater, self.float(f64::INFINITY))),
            _ => Some(self.is(Outcomes::Unequal, self)),
        }
    }

    pub fn signum(&self) -> Option<Term> {
        let mut sign = self.alike(Kind::Null);
        for (outcomes, value) in
            [(Outcomes::Less, -1), (Outcomes::Equal, 0), (Outcomes::Greater, 1)]
        {
            sign = self.beside_zero(outcomes)?.select(&self.float(value.into()), &sign);
        }
        let sign = self.test_for_nan()?.select(&self.float(f64::NAN), &sign);
        self.data_type.is_floating().then_some(sign)
    }

    pub fn square_root(&self) -> Option<Term> {
        matches!(Number::of(&self.data_type)?, Number::Float)
            .then(|| self.float_function(FloatFunction::SquareRoot))
    }

    pub(super) fn float_function(&self, function: FloatFunction) -> Term {
        Term::step(Opcode::Float, function as u32, &self.data_type, &[self])
    }

    /// The next whole number upward if it `is_ceiling`, and otherwise downward.
    pub fn to_whole(&self, is_ceiling: bool) -> Option<Term> {
        let (function, short, onward) = match is_ceiling {
            true => (FloatFunction::Ceiling, Outcomes::Less, Arithmetic::Add),
            false => (FloatFunction::Floor, Outcomes::Greater, Arithmetic::Subtract),
        };
        let (scale, own) = match Number::of(&self.data_type)? {
            Number::Float => return Some(self.float_function(function)),
            Number::Decimal { scale: scale @ 1.., .. } => (scale, &self.data_type),
            _ => return Some(self.clone()),
        };
        let truncated = self.without_digits(scale)?;
        let whole =
            truncated.is(short, self).select(&truncated.by_power(onward, scale, own)?, &truncated);
        Some(whole.confined_to(own, Overflow::Fails))
    }

    /// Rounds toward zero, to `places` decimal places if there is such an argument.
    pub fn truncate(&self, places: Option<i8>) -> Option<Term> {
        match (Number::of(&self.data_type)?, places) {
            (Number::Float, None) => {
                let truncated = self.float_function(FloatFunction::Truncate);
                Some(self.beside_zero(Outcomes::Equal)?.select(&self.float(0.0), &truncated))
            }
            (Number::Float, Some(places)) => {
                let factor = match self.data_type {
                    DataType::Float32 => 10_f32.powi(places.into()).into(),
                    _ => 10_f64.powi(places.into()),
                };
                Some(self.at_factor(FloatFunction::Truncate, factor))
            }
            (Number::Decimal { precision, scale }, _) => {
                match u8::try_from(i16::from(scale) - i16::from(places.unwrap_or(0))) {
                    Ok(digits @ 1..) => self.without_digits(digits).filter(|_| digits < precision),
                    _ => Some(self.clone()),
                }
            }
            (Number::Integer, _) => None,
        }
    }

    /// Rounds halves away from zero, to `places` decimal places. `result` is DataFusion's type.
    pub fn round(&self, places: i8, result: &DataType) -> Option<Term> {
        let (number, own) = (Number::of(&self.data_type)?, &self.data_type);
        if let Number::Float = number {
            return Some(self.at_factor(FloatFunction::Round, 10_f64.powi(places.into())));
        }
        let digits_of = |it: Number| u8::try_from(i16::from(it.scale()) - i16::from(places)).ok();
        let Some(dropped @ 1..) = digits_of(number) else { return Some(self.retyped(result)) };
        // DataFusion has another rule for a power of ten that the type does not hold.
        if i256::from(10).checked_pow(dropped.into())? > *range_of(own).end() {
            return None;
        }
        let rounded = self.by_power(Arithmetic::DivideRounding, dropped, own)?;
        let rounded = rounded.shifted(digits_of(Number::of(result)?)?, own)?;
        Some(rounded.confined_to(result, Overflow::Fails))
    }

    fn at_factor(&self, function: FloatFunction, factor: f64) -> Term {
        let whole = self.by_float(Arithmetic::Multiply, factor).float_function(function);
        whole.by_float(Arithmetic::Divide, factor)
    }

    /// Replaces a decimal's last `digits` digits by zeros.
    fn without_digits(&self, digits: u8) -> Option<Term> {
        self.by_power(Arithmetic::Divide, digits, &self.data_type)?.shifted(digits, &self.data_type)
    }
}
