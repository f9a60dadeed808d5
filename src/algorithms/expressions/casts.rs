//! Casts, step for step as Arrow's kernels do them.

use arrow::datatypes::{DataType, IntervalUnit};

use super::clock::{Clock, NANOS_PER_DAY, ticks_per_day};
use super::integers::{Overflow, WIDEST, WIDEST_256};
use super::interval::interval_of_nanos;
use super::numbers::Number;
use super::term::{Operation, Term};
use crate::columns::is_text;
use crate::device::kernels::Arithmetic;
use crate::device::kernels::instructions::{FloatFunction, Opcode, Outcomes, TextBuilder};

impl Term {
    pub fn cast(&self, to: &DataType, overflow: Overflow) -> Option<Term> {
        let from = &self.data_type;
        if from == to || (is_text(from) && is_text(to) && (from.is_string() || !to.is_string())) {
            return Some(self.retyped(to));
        }
        match (from, to) {
            (DataType::Null, _) => Term::null(to),
            (DataType::Boolean, _) if to.is_integer() || to.is_floating() => {
                self.retyped(&DataType::UInt8).cast(to, overflow)
            }
            (_, DataType::Boolean) if from.is_integer() || from.is_floating() => {
                self.beside_zero(Outcomes::Unequal)
            }
            _ if from.is_integer() && to.is_string() => {
                Some(Term::apply(Operation::Build(TextBuilder::Digits), to, &[self]))
            }
            _ if from.is_temporal() || to.is_temporal() => self.cast_time(to, overflow),
            _ => self.cast_number(to, overflow),
        }
    }

    fn cast_number(&self, to: &DataType, overflow: Overflow) -> Option<Term> {
        use Number::*;
        let to_float = |term: &Term, to| Term::step(Opcode::ToFloat, 0, to, &[term]);
        let to_integer = |term: &Term| Term::step(Opcode::ToInteger, 0, &WIDEST, &[term]);
        let scaled = |operation, digits: u8| {
            to_float(self, &DataType::Float64).by_float(operation, 10_f64.powi(digits.into()))
        };
        let is_wide = self.is_wide() || matches!(to, DataType::Decimal256(..));
        let widest = if is_wide { &WIDEST_256 } else { &WIDEST };
        let (whole, overflow) = match (Number::of(&self.data_type)?, Number::of(to)?) {
            (Integer | Float, Float) => return Some(to_float(self, to)),
            (Decimal { scale, .. }, Float) => {
                return scaled(Arithmetic::Divide, scale).cast(to, overflow);
            }
            (Float, Integer) => (to_integer(self), overflow),
            (Float, Decimal { scale, .. }) => {
                let rounded =
                    scaled(Arithmetic::Multiply, scale).float_function(FloatFunction::Round);
                let digits = to_integer(&rounded);
                (
                    if is_wide { digits.confined_to(&WIDEST, Overflow::Fails) } else { digits },
                    overflow,
                )
            }
            (Integer, Integer) => (self.clone(), overflow),
            // Even by one, since Arrow first cuts the integer to the decimal's width.
            (Integer, Decimal { scale, .. }) => {
                (self.by_power(Arithmetic::Multiply, scale, to)?, overflow)
            }
            // Arrow wraps some decimals of 256 bits that do not fit, so the host decides.
            (Decimal { scale, .. }, Integer) => {
                let whole = self.by_power(Arithmetic::Divide, scale, widest)?;
                (whole, if is_wide { Overflow::Fails } else { overflow })
            }
            // Arrow may trust the precision that a column declares, and then gives no null.
            (Decimal { scale: before, .. }, Decimal { scale: after, .. }) => {
                let rescaled = match after.checked_sub(before) {
                    Some(digits) => self.shifted(digits, widest),
                    None => self.by_power(Arithmetic::DivideRounding, before - after, widest),
                };
                (rescaled?, Overflow::Fails)
            }
        };
        Some(whole.confined_to(to, overflow))
    }

    /// A cast from or to a date, a time, a timestamp or a duration.
    fn cast_time(&self, to: &DataType, overflow: Overflow) -> Option<Term> {
        use DataType::*;
        let from = &self.data_type;
        // Arrow's casts wrap, fail or give a null on overflow, so the host decides.
        let in_units = |ticks: &Term, own: i128, other: i128| {
            let ticks =
                if own > other { ticks.over(own / other) } else { ticks.times(other / own) };
            ticks.confined_to(
                if to.primitive_width() == Some(4) { &Int32 } else { &Int64 },
                Overflow::Fails,
            )
        };
        let ticks = match (from, to, ticks_per_day(from), ticks_per_day(to)) {
            (Int32, Date64, ..) => return self.retyped(&Date32).cast(to, overflow),
            (_, _, None, Some(_)) if from.is_integer() => self.confined_to(to, overflow),
            (_, _, Some(_), None) if to.is_integer() || to.is_floating() => {
                return self.retyped(&Int64).cast(to, overflow);
            }
            (Duration(_), Interval(IntervalUnit::MonthDayNano), Some(own), _) => {
                interval_of_nanos(&in_units(self, own, NANOS_PER_DAY))
            }
            (Timestamp(..), Date32, Some(own), _) => Clock::of(from)?.local(self).floor_over(own),
            (Timestamp(..), Time32(_) | Time64(_), Some(own), Some(other)) => {
                in_units(&Clock::of(from)?.local(self).modulo(own), own, other)
            }
            (
                Date32 | Date64 | Timestamp(_, None),
                Timestamp(_, Some(_)),
                Some(own),
                Some(other),
            ) => {
                let instant = Clock::of(to)?.only_instant(&in_units(self, own, other));
                instant.confined_to(to, Overflow::Fails)
            }
            (_, _, Some(own), Some(other)) => in_units(self, own, other),
            _ => return None,
        };
        Some(ticks.retyped(to))
    }
}
