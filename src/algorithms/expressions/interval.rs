//! The parts of an interval. The device holds them in one number, from the months down, with each
//! part but the first made positive by adding half of its range.

use arrow::datatypes::{DataType, IntervalUnit};

use super::integers::WIDEST;
use super::term::Term;
use crate::device::kernels::instructions::Opcode;
use crate::device::kernels::{Arithmetic, Form};

pub struct Interval {
    pub months: Term,
    pub days: Term,
    pub nanos: Term,
}

impl Interval {
    /// The parts of `term`, with the opposite signs if it `is_negated`.
    pub fn of(term: &Term, is_negated: bool) -> Option<Interval> {
        let zero = || Term::from(0);
        let [months, days, nanos] = match term.data_type {
            DataType::Interval(IntervalUnit::YearMonth) => [term.retyped(&WIDEST), zero(), zero()],
            DataType::Interval(IntervalUnit::DayTime) => {
                let [days, millis] = parts(term, [32, 32]);
                [zero(), days, millis.times(1_000_000)]
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => parts(term, [32, 32, 64]),
            _ => return None,
        }
        .map(|part| part.times(if is_negated { -1 } else { 1 }));
        Some(Interval { months, days, nanos })
    }
}

/// The number that holds an interval of no months, no days, and `nanos`.
pub fn interval_of_nanos(nanos: &Term) -> Term {
    nanos.plus((1_i128 << 95) + (1 << 63))
}

/// Splits an interval into parts of so many `bits`. Those of a constant are constants.
fn parts<const N: usize>(term: &Term, bits: [usize; N]) -> [Term; N] {
    let (number, total) = (term.retyped(&WIDEST), bits.iter().sum::<usize>());
    let mut end = 0;
    bits.map(|bits| {
        let start = end;
        end += bits;
        if let Some(bytes) = term.as_bytes() {
            return Term::literal(&WIDEST, Form::Signed, &bytes[start / 8..end / 8]);
        }
        let apply = |operation: Arithmetic, number: &Term, by: i128| {
            Term::step(Opcode::Wrapping, operation as u32, &WIDEST, &[number, &by.into()])
        };
        let shifted = apply(Arithmetic::ShiftRight, &number, (total - end) as i128);
        match start {
            0 => shifted,
            _ => apply(Arithmetic::BitAnd, &shifted, (1 << bits) - 1).minus(1_i128 << (bits - 1)),
        }
    })
}
