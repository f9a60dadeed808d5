//! DataFusion's operators and functions of dates, times and timestamps.

use arrow::compute::DatePart;
use arrow::datatypes::{DataType, TimeUnit, i256};
use arrow::temporal_conversions::timestamp_ns_to_datetime;
use chrono::Datelike;

use super::clock::{Clock, NANOS_PER_DAY, SECONDS_PER_DAY, calendar, ticks_per_day};
use super::integers::{Overflow, WIDEST};
use super::interval::Interval;
use super::term::Term;
use crate::device::kernels::Arithmetic;
use crate::device::kernels::instructions::{CalendarFunction, Outcomes};

/// What a time is truncated to.
#[derive(Clone, Copy)]
pub enum Period {
    /// A part of a day, of which there are so many in one.
    PerDay(i128),
    Week,
    Month,
    Quarter,
    Year,
}

impl Term {
    /// A sum, or a difference if it `subtracts`, of times, durations and intervals.
    pub fn add_time(&self, other: &Term, subtracts: bool, result: &DataType) -> Option<Term> {
        use DataType::{Date32, Date64, Duration, Int64, Timestamp};
        let operation = if subtracts { Arithmetic::Subtract } else { Arithmetic::Add };
        let per_day = ticks_per_day(&self.data_type);
        match (&self.data_type, &other.data_type) {
            (Date32, Date32) | (Date64, Date64) if *result == Int64 => {
                Some(self.checked(operation, other, result).over(per_day?).retyped(result))
            }
            (DataType::Interval(_), DataType::Interval(_)) => None,
            (DataType::Interval(_), _) if !subtracts => other.add_time(self, subtracts, result),
            (_, DataType::Interval(_)) => self.add_interval(&Interval::of(other, subtracts)?),
            (Timestamp(a, _) | Duration(a), Timestamp(b, _) | Duration(b)) if a == b => {
                Some(self.checked(operation, other, result))
            }
            _ => None,
        }
    }

    fn add_interval(&self, Interval { months, days, nanos }: &Interval) -> Option<Term> {
        let (own, per_day) = (&self.data_type, ticks_per_day(&self.data_type)?);
        let ticks = nanos.floor_over(NANOS_PER_DAY / per_day);
        let (clock, mut time, ticks) = match own {
            DataType::Timestamp(..) => (Clock::of(own)?, self.clone(), ticks),
            DataType::Date32 | DataType::Date64 => {
                (Clock::of(&DataType::Date32)?, self.over(per_day), nanos.over(NANOS_PER_DAY))
            }
            DataType::Duration(_) => return None,
            _ => return Some(self.plus(ticks).modulo(per_day).retyped(own)),
        };
        time = clock.in_calendar(&time);
        for (count, add) in
            [(months, Clock::add_months as fn(_, &_, &_) -> _), (days, Clock::add_days)]
        {
            let moved = clock.only_instant(&add(&clock, &clock.local(&time), count));
            time = match count.as_integer() {
                Some(0) => time,
                Some(_) => moved,
                None => count.is(Outcomes::Equal, 0).select(&time.retyped(&WIDEST), &moved),
            };
        }
        let moved = clock.in_calendar(&time.plus(ticks)).times(per_day / clock.ticks_per_day);
        Some(moved.confined_to(own, Overflow::Fails))
    }

    pub fn date_trunc(&self, period: Period) -> Option<Term> {
        let (own, per_day) = (&self.data_type, ticks_per_day(&self.data_type)?);
        let has_zone = matches!(own, DataType::Timestamp(_, Some(_)));
        if let Period::PerDay(parts) = period
            && (!has_zone || parts > 24)
        {
            let step = (per_day / parts).max(1);
            let is_time = matches!(own, DataType::Time32(_) | DataType::Time64(_));
            let start = if is_time { self.over(step).times(step) } else { self.floor_to(step) };
            return Some(start.confined_to(own, Overflow::Fails));
        }
        // DataFusion computes in nanoseconds, and fails if they overflow.
        let most = i256::from_i128(i128::from(i64::MAX) / (NANOS_PER_DAY / per_day));
        let in_range = |ticks: &Term| ticks.bounded(&(-most..=most), Overflow::Fails);
        let (clock, instant) = (Clock::of(own)?, in_range(self));
        let local = clock.local(&instant);
        let day = local.floor_over(per_day);
        let start_of = |function| calendar(function, &[&day]).times(per_day);
        let start = match period {
            Period::PerDay(parts) => local.floor_to(per_day / parts),
            Period::Week => day.minus(days_since_monday(&day)).times(per_day),
            Period::Month => start_of(CalendarFunction::StartOfMonth),
            Period::Quarter => start_of(CalendarFunction::StartOfQuarter),
            Period::Year => start_of(CalendarFunction::StartOfYear),
        };
        Some(in_range(&clock.instant_like(&start, &instant)).retyped(own))
    }

    /// The parts below a second include the seconds, as in `date_part`.
    pub fn date_part(&self, part: DatePart, result: &DataType) -> Option<Term> {
        use CalendarFunction::{Day, DayOfYear, Month, Year};
        let per_day = ticks_per_day(&self.data_type)?;
        let local = match self.data_type {
            DataType::Time32(_) | DataType::Time64(_) => {
                self.bounded(&(i256::ZERO..=i256::from_i128(per_day - 1)), Overflow::Fails)
            }
            _ => Clock::of(&self.data_type)?.local(self),
        };
        let day = local.floor_over(per_day);
        let thursday = day.minus(days_since_monday(&day)).plus(3);
        let nanos = local.modulo(per_day).times(NANOS_PER_DAY / per_day);
        let in_units = |parts: i128| nanos.over(NANOS_PER_DAY / parts);
        let is_date = matches!(self.data_type, DataType::Date32 | DataType::Date64);
        let in_minute = |per_second: i128| match is_date {
            true => self.times(0),
            false => in_units(SECONDS_PER_DAY * per_second).modulo(60 * per_second),
        };
        let number = match part {
            DatePart::Year => calendar(Year, &[&day]),
            DatePart::YearISO => calendar(Year, &[&thursday]),
            DatePart::Quarter => calendar(Month, &[&day]).plus(2).over(3),
            DatePart::Month => calendar(Month, &[&day]),
            DatePart::Week => calendar(DayOfYear, &[&thursday]).plus(6).over(7),
            DatePart::Day => calendar(Day, &[&day]),
            DatePart::DayOfYear => calendar(DayOfYear, &[&day]),
            DatePart::DayOfWeekSunday0 => days_since_monday(&day.plus(1)),
            DatePart::DayOfWeekMonday1 => days_since_monday(&day).plus(1),
            DatePart::Hour => in_units(24),
            DatePart::Minute => in_units(24 * 60).modulo(60),
            DatePart::Second => in_units(SECONDS_PER_DAY).modulo(60),
            DatePart::Millisecond => in_minute(1000),
            DatePart::Microsecond => in_minute(1_000_000),
            DatePart::Nanosecond => in_minute(1_000_000_000),
            _ => return None,
        };
        Some(number.retyped(result))
    }

    /// The seconds since 1970, or since midnight, as a double.
    pub fn epoch(&self) -> Option<Term> {
        let ticks = self.cast(&DataType::Float64, Overflow::Fails)?;
        Some(match (&self.data_type, ticks_per_day(&self.data_type)?) {
            (DataType::Duration(_), _) => return None,
            (_, 1) => ticks.by_float(Arithmetic::Multiply, SECONDS_PER_DAY as f64),
            (_, per_day) => ticks.by_float(Arithmetic::Divide, (per_day / SECONDS_PER_DAY) as f64),
        })
    }

    /// Bins a timestamp in UTC, from `origin` in nanoseconds. Whatever overflows those is null.
    pub fn date_bin(&self, stride: &Term, origin: i64) -> Option<Term> {
        let DataType::Timestamp(..) = self.data_type else { return None };
        let Interval { months, days, nanos } = Interval::of(stride, false)?;
        let step = days.as_integer()? * NANOS_PER_DAY + nanos.as_integer()?;
        let fitting = |nanos: Term| nanos.confined_to(&DataType::Int64, Overflow::Passes);
        let scale = NANOS_PER_DAY / ticks_per_day(&self.data_type)?;
        let (source, start) = (fitting(self.times(scale)), Term::from(i128::from(origin)));
        let bin = match (months.as_integer()?, step) {
            (0, 1..) => fitting(fitting(source.minus(&start)).floor_to(step)).plus(&start),
            (months @ 1.., 0) => {
                let (date, day) =
                    (timestamp_ns_to_datetime(origin)?, source.floor_over(NANOS_PER_DAY));
                let year = calendar(CalendarFunction::Year, &[&day]).minus(i128::from(date.year()));
                let month =
                    calendar(CalendarFunction::Month, &[&day]).minus(i128::from(date.month()));
                let passed = year.times(12).plus(month).floor_to(months);
                let clock = Clock::of(&DataType::Timestamp(TimeUnit::Nanosecond, None))?;
                let [bin, before] =
                    [passed.clone(), passed.minus(months)].map(|it| clock.add_months(&start, &it));
                bin.is(Outcomes::Greater, &source).select(&before, &bin)
            }
            _ => return None,
        };
        Some(fitting(bin).over(scale).retyped(&self.data_type))
    }
}

/// The first day of 1970 was a Thursday.
fn days_since_monday(day: &Term) -> Term {
    day.plus(3).modulo(7)
}
