//! Adds an interval to dates and timestamps as PostgreSQL does: the months and then the days on the
//! local clock, and the rest as elapsed time.

use chrono::{DateTime, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;

use crate::algorithms::{Clock, Overflow, Term};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const NANOS_PER_HOUR: i64 = 3600 * NANOS_PER_SECOND;
const NANOS_PER_DAY: i64 = 24 * NANOS_PER_HOUR;

/// An interval, for keys that count *ticks* of some length since 1970.
pub struct Calendar {
    nanos_per_tick: i64,
    /// Whether the zone may ever change its clocks.
    changes: bool,
    zone: Tz,
    months: i64,
    /// 0 where every day has 24 hours, and so is part of `ticks`.
    days: i64,
    ticks: i128,
}

impl Calendar {
    /// `None` unless `key` is a date or a timestamp and `offset` an interval. A result between two
    /// ticks becomes the later if it `rounds_up`.
    pub fn new(key: &DataType, offset: &ScalarValue, adds: bool, rounds_up: bool) -> Option<Self> {
        let (nanos_per_tick, zone) = match key {
            DataType::Date32 => (NANOS_PER_DAY, None),
            DataType::Date64 => (1_000_000, None),
            DataType::Timestamp(TimeUnit::Second, zone) => (NANOS_PER_SECOND, zone.as_deref()),
            DataType::Timestamp(TimeUnit::Millisecond, zone) => (1_000_000, zone.as_deref()),
            DataType::Timestamp(TimeUnit::Microsecond, zone) => (1000, zone.as_deref()),
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => (1, zone.as_deref()),
            _ => return None,
        };
        let offset = offset.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok()?;
        let ScalarValue::IntervalMonthDayNano(Some(offset)) = offset else { return None };
        let (sign, zone) = (if adds { 1 } else { -1 }, zone.unwrap_or("+00:00"));
        let changes = zone != "UTC" && !zone.starts_with(['+', '-']);
        let (days, whole_days) = if changes { (offset.days, 0) } else { (0, offset.days) };
        let nanos =
            i128::from(whole_days) * i128::from(NANOS_PER_DAY) + i128::from(offset.nanoseconds);
        let rounding = if rounds_up { nanos_per_tick - 1 } else { 0 };
        Some(Calendar {
            nanos_per_tick,
            changes,
            zone: zone.parse().ok()?,
            months: sign * i64::from(offset.months),
            days: sign * i64::from(days),
            ticks: (i128::from(sign) * nanos + i128::from(rounding))
                .div_euclid(nanos_per_tick.into()),
        })
    }

    /// The most ticks by which the result for a later time can precede that for an earlier one. The
    /// last days of a month can all lead to one day, and clocks have jumped by as much as a day.
    pub fn setback(&self) -> u64 {
        let at_month_end = self.months != 0 && self.nanos_per_tick < NANOS_PER_DAY;
        let at_clock_change = self.changes && (self.months != 0 || self.days != 0);
        let hours = 24 * i64::from(at_month_end) + 26 * i64::from(at_clock_change);
        (hours * NANOS_PER_HOUR / self.nanos_per_tick).unsigned_abs()
    }

    /// Gives a null where the result does not fit the type of `keys`.
    pub fn apply(&self, keys: &ArrayRef) -> Result<ArrayRef> {
        let ticks = cast(keys, &DataType::Int64)?;
        let moved: Int64Array = ticks.as_primitive::<Int64Type>().unary_opt(|ticks| {
            (i128::from(ticks) + self.ticks_on_the_clock(ticks)? + self.ticks).try_into().ok()
        });
        Ok(match keys.data_type() {
            DataType::Date32 => cast(&cast(&moved, &DataType::Int32)?, &DataType::Date32)?,
            other => {
                moved.into_data().into_builder().data_type(other.clone()).build().map(make_array)?
            }
        })
    }

    /// Does on the device what [`Self::apply`] does.
    pub fn on_device(&self, key: &Term) -> Option<Term> {
        let (clock, mut time) = (Clock::of(&key.data_type)?, key.clone());
        if self.months != 0 {
            let months = Term::from(i128::from(self.months));
            time = clock.later_instant(&clock.add_months(&clock.local(&time), &months));
        }
        if self.days != 0 {
            let days = Term::from(i128::from(self.days));
            time = clock.later_instant(&clock.add_days(&clock.local(&time), &days));
        }
        Some(time.plus(self.ticks).confined_to(&key.data_type, Overflow::Passes))
    }

    /// The ticks that the months and the days come to, from the time `ticks` on.
    fn ticks_on_the_clock(&self, ticks: i64) -> Option<i128> {
        if self.months == 0 && self.days == 0 {
            return Some(0);
        }
        let ticks_per_second = NANOS_PER_SECOND / self.nanos_per_tick;
        let seconds = ticks.checked_div_euclid(ticks_per_second).unwrap_or_else(|| ticks * 86_400);
        let from = DateTime::from_timestamp(seconds, 0)?.naive_utc();
        let mut to = from;
        if self.months != 0 {
            let months = Months::new(self.months.unsigned_abs().try_into().ok()?);
            to = self.on_the_clock(to, |local| match self.months > 0 {
                true => local.checked_add_months(months),
                false => local.checked_sub_months(months),
            })?;
        }
        if self.days != 0 {
            to = self.on_the_clock(to, |local| {
                local.checked_add_signed(TimeDelta::try_days(self.days)?)
            })?;
        }
        Some(match ticks_per_second {
            0 => (to - from).num_days().into(),
            _ => i128::from((to - from).num_seconds()) * i128::from(ticks_per_second),
        })
    }

    /// Changes the local time of an instant in UTC. A local time that is repeated means the later
    /// instant, and one that is skipped is read on the clock from before the change.
    fn on_the_clock(
        &self,
        utc: NaiveDateTime,
        change: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>,
    ) -> Option<NaiveDateTime> {
        let offset_at = |utc| self.zone.offset_from_utc_datetime(&utc).fix();
        let local = change(utc.checked_add_offset(offset_at(utc))?)?;
        let offset = match self.zone.offset_from_local_datetime(&local).latest() {
            Some(offset) => offset.fix(),
            None => offset_at(local.checked_sub_signed(TimeDelta::days(1))?),
        };
        local.checked_sub_offset(offset)
    }
}
