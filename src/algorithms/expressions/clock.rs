//! Dates and timestamps count *ticks* of some length since 1970. A timestamp is an *instant*, and
//! its zone's clock shows a *local* time, which counts ticks from 1970 on that clock.

use arrow::datatypes::{DataType, TimeUnit, i256};

use super::integers::{Overflow, WIDEST};
use super::term::Term;
use super::zone::Zone;
use crate::device::kernels::instructions::{CalendarFunction, Opcode, Outcomes};

pub const SECONDS_PER_DAY: i128 = 86_400;
pub const NANOS_PER_DAY: i128 = SECONDS_PER_DAY * 1_000_000_000;
/// The host's calendar ends not far beyond this many days from 1970, so more are in doubt.
const MOST_DAYS: i128 = 90_000_000;

/// Returns `None` unless `data_type` is a date, a time, a timestamp or a duration.
pub fn ticks_per_day(data_type: &DataType) -> Option<i128> {
    use DataType::*;
    let unit = match data_type {
        Date32 => return Some(1),
        Date64 => TimeUnit::Millisecond,
        Time32(unit) | Time64(unit) | Timestamp(unit, _) | Duration(unit) => *unit,
        _ => return None,
    };
    Some(match unit {
        TimeUnit::Second => SECONDS_PER_DAY,
        TimeUnit::Millisecond => SECONDS_PER_DAY * 1000,
        TimeUnit::Microsecond => SECONDS_PER_DAY * 1_000_000,
        TimeUnit::Nanosecond => NANOS_PER_DAY,
    })
}

/// The ticks and the zone of a type of date or timestamp.
pub struct Clock {
    pub(super) ticks_per_day: i128,
    zone: Zone,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Option<Clock> {
        let zone = match data_type {
            DataType::Timestamp(_, Some(zone)) => Zone::named(zone)?,
            DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => Zone::Fixed(0),
            _ => return None,
        };
        Some(Clock { ticks_per_day: ticks_per_day(data_type)?, zone })
    }

    /// Doubts the times that the host's calendar may not hold.
    pub(super) fn in_calendar(&self, ticks: &Term) -> Term {
        let most = i256::from_i128(MOST_DAYS * self.ticks_per_day);
        ticks.bounded(&(-most..=most), Overflow::Fails)
    }

    pub fn local(&self, instant: &Term) -> Term {
        let instant = self.in_calendar(instant);
        instant.plus(self.offset(CalendarFunction::OffsetAtInstant, &instant))
    }

    /// Adds to the month of a local time. A day beyond its month's end becomes the last.
    pub fn add_months(&self, local: &Term, months: &Term) -> Term {
        let day = local.floor_over(self.ticks_per_day);
        let days = calendar(CalendarFunction::AddMonths, &[&day, months]).minus(&day);
        self.add_days(local, &days)
    }

    pub fn add_days(&self, local: &Term, days: &Term) -> Term {
        self.in_calendar(&local.plus(days.times(self.ticks_per_day)))
    }

    /// The instant of a local time, which is in doubt if the clock skips or repeats it.
    pub(super) fn only_instant(&self, local: &Term) -> Term {
        let local = self.in_calendar(local);
        local.minus(self.offset(CalendarFunction::OnlyOffset, &local))
    }

    /// The later instant of a local time. One that is skipped is read on the clock of a day before.
    pub fn later_instant(&self, local: &Term) -> Term {
        let later = self.offset(CalendarFunction::LaterOffset, local);
        let Zone::Changing(_) = self.zone else { return local.minus(later) };
        let before =
            self.offset(CalendarFunction::OffsetAtInstant, &local.minus(self.ticks_per_day));
        local.minus(later.or_else(&before))
    }

    /// The instant of a local time, as `date_trunc` finds it for the time `original`. It prefers that
    /// time's offset, and reads a skipped time on the clock of three hours before.
    pub(super) fn instant_like(&self, local: &Term, original: &Term) -> Term {
        let Zone::Changing(_) = self.zone else { return self.only_instant(local) };
        let own = self.offset(CalendarFunction::OffsetAtInstant, original);
        let before =
            self.offset(CalendarFunction::OnlyOffset, &local.minus(self.ticks_per_day / 8));
        let later = self.offset(CalendarFunction::LaterOffset, local).or_else(&before);
        let earlier = self.offset(CalendarFunction::EarlierOffset, local);
        local.minus(earlier.is(Outcomes::Equal, &own).select(&own, &later))
    }

    /// The ticks by which the clock is ahead of UTC at a time.
    fn offset(&self, function: CalendarFunction, ticks: &Term) -> Term {
        let per_second = self.ticks_per_day / SECONDS_PER_DAY;
        match &self.zone {
            Zone::Fixed(seconds) => Term::from(i128::from(*seconds) * per_second),
            Zone::Changing(changes) => {
                calendar(function, &[&ticks.floor_over(per_second), changes]).times(per_second)
            }
        }
    }
}

pub fn calendar(function: CalendarFunction, operands: &[&Term]) -> Term {
    Term::step(Opcode::Calendar, function as u32, &WIDEST, operands)
}
