//! The changes of a time zone's clock, as a table for the device.

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow::array::timezone::Tz;
use chrono::{DateTime, Offset, TimeZone};
use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::term::Term;
use crate::device::kernels::instructions::ClockChange;

const DAY: i64 = 86_400;
/// The zones that Arrow knows change their clocks only within these days, from 1833 to 2101.
const DAYS_OF_CHANGES: std::ops::Range<i64> = -50_000..48_000;

#[derive(Clone)]
pub enum Zone {
    /// The clock is always so many seconds ahead of UTC.
    Fixed(i64),
    /// The constant holds the zone's [`ClockChange`]s.
    Changing(Term),
}

impl Zone {
    pub fn named(name: &str) -> Option<Zone> {
        static KNOWN: LazyLock<Mutex<HashMap<String, Zone>>> = LazyLock::new(Mutex::default);
        let zone: Tz = name.parse().ok()?;
        if name == "UTC" || name.starts_with(['+', '-']) {
            return Some(Zone::Fixed(offset_at(zone, 0)));
        }
        let survey = || match changes_of(zone)[..] {
            [only] => Zone::Fixed(only.offset),
            ref changes => Zone::Changing(Term::bytes(changes.as_bytes())),
        };
        Some(KNOWN.lock().entry(name.to_string()).or_insert_with(survey).clone())
    }
}

/// Arrow does not list a zone's changes, so they are searched for. No two are within a day.
fn changes_of(zone: Tz) -> Vec<ClockChange> {
    let mut offset = offset_at(zone, DAYS_OF_CHANGES.start * DAY);
    let mut changes = vec![ClockChange { start: i64::MIN, offset }];
    for day in DAYS_OF_CHANGES {
        let (mut before, mut start) = (day * DAY, (day + 1) * DAY);
        if offset_at(zone, start) == offset {
            continue;
        }
        while before + 1 < start {
            let middle = before.midpoint(start);
            *if offset_at(zone, middle) == offset { &mut before } else { &mut start } = middle;
        }
        offset = offset_at(zone, start);
        changes.push(ClockChange { start, offset });
    }
    changes
}

fn offset_at(zone: Tz, second: i64) -> i64 {
    let instant = DateTime::from_timestamp(second, 0).expect("chrono holds these centuries");
    zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc().into()
}
