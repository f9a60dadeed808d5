//! The operators and functions of dates, times and timestamps.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Days, Months, NaiveDate, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, Date32Array, Int64Array, RecordBatch};
use datafusion::arrow::array::{IntervalDayTimeArray, IntervalMonthDayNanoArray};
use datafusion::arrow::datatypes::{Int64Type, IntervalDayTime, IntervalMonthDayNano};
use rand::Rng;

use super::guarded::{Comparison, as_type, table_of};
use super::{ON_DEVICE, ROWS, check_on_device};
use crate::support::Session;
use crate::support::random::{Random, types};

const DAY: i64 = 86_400;
/// Among these, clocks change at midnight, by half an hour, and by a whole day.
const ZONES: [&str; 6] =
    ["", "-03:30", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "America/Havana"];
const UNITS: [(&str, i64); 4] = [("ns", 1_000_000_000), ("s", 1), ("ms", 1000), ("µs", 1_000_000)];
const PERIODS: &str = "microsecond millisecond second minute hour day week month quarter year";
const OTHER_PARTS: &str = "nanosecond isoyear doy dow isodow epoch";

/// Seconds from 1850 to 2150. Most are near a change of the zone's clock, or a day or a month off.
fn seconds(random: &mut Random, zone: &str) -> Vec<i64> {
    let zone: Tz = zone.parse().unwrap_or_else(|_| "+00:00".parse().unwrap());
    let offset = |day: i64| {
        zone.offset_from_utc_datetime(&DateTime::from_timestamp(day * DAY, 0).unwrap().naive_utc())
            .fix()
    };
    let changes = Vec::from_iter((-44_000..20_000).filter(|day| offset(*day) != offset(day + 1)));
    let second = |_| {
        let day = match changes.is_empty() || random.below(5) == 0 {
            true => random.0.random_range(-44_000..66_000),
            false => random.pick(&changes) + random.pick(&[0, 0, 0, 1, -1, -30, 31]),
        };
        day * DAY + random.0.random_range(0..96) * 900 - random.pick(&[0, 0, 1, 437])
    };
    (0..4 * ROWS).map(second).collect()
}

/// Two columns of `data_type`, which has so many ticks in a second, and two of intervals.
fn table(random: &mut Random, data_type: &str, zone: &str, per_second: i64) -> RecordBatch {
    let times = [(); 2].map(|()| {
        let ticks = seconds(random, zone).into_iter().map(|second| {
            let part = random.0.random_range(0..per_second.max(1)) * random.pick(&[0, 1]);
            let ticks = if per_second == 0 { second / DAY } else { second * per_second + part };
            (random.below(20) > 0).then_some(ticks)
        });
        as_type(Arc::new(Int64Array::from_iter(ticks)), data_type)
    });
    let mut part = |reach: i32| random.0.random_range(-reach..=reach) * random.pick(&[0, 1]);
    let long = (0..4 * ROWS)
        .map(|_| IntervalMonthDayNano::new(part(14), part(2), i64::from(part(9999)) << 36));
    let long: ArrayRef = Arc::new(IntervalMonthDayNanoArray::from_iter_values(long));
    let short = (0..4 * ROWS).map(|_| IntervalDayTime::new(part(2), part(200_000_000)));
    table_of(
        times.into_iter().chain([long, Arc::new(IntervalDayTimeArray::from_iter_values(short))]),
    )
}

/// Dates, and timestamps in each zone and each unit.
fn tables(random: &mut Random) -> Vec<RecordBatch> {
    let mut tables = vec![table(random, "Date32", "", 0), table(random, "Date64", "", 1000)];
    for (zone, (unit, per_second)) in ZONES.into_iter().zip(UNITS.into_iter().cycle()) {
        let quoted = if zone.is_empty() { String::new() } else { format!(", \"{zone}\"") };
        tables.push(table(random, &format!("Timestamp({unit}{quoted})"), zone, per_second));
    }
    tables
}

fn functions() -> Vec<String> {
    let parts = PERIODS.split(' ').chain(OTHER_PARTS.split(' '));
    let parts = parts.map(|part| format!("date_part('{part}', c0)"));
    let periods = PERIODS.split(' ').map(|period| format!("date_trunc('{period}', c0)"));
    let others = [
        "date_bin(INTERVAL '15 minutes', c0)",
        "date_bin(INTERVAL '1 day 7 milliseconds', c0, TIMESTAMP '2001-02-03 04:05:06.7')",
        "date_bin(INTERVAL '5 months', c0, TIMESTAMP '1999-01-31 12:00:00')",
        "c0 + INTERVAL '90 days'",
        "c0 - INTERVAL '1 month'",
        "INTERVAL '1 year 1 day 25 hours 0.0000015 seconds' + c0",
        "c0 - INTERVAL '36 hours 0.0000015 seconds'",
        "c0 - c1",
    ];
    parts.chain(periods).chain(others.map(String::from)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn functions_in_every_zone() {
    let mut comparison = Comparison::default();
    for table in tables(&mut Random::new(41)) {
        comparison.check_all(&table, &functions()).await;
        comparison.check_all(&table, &["c0 + c2", "c0 - c2", "c0 - c3"]).await;
    }
    comparison.finish(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn functions_of_extreme_values() {
    let (mut random, mut comparison) = (Random::new(42), Comparison::default());
    for name in ["Date32", "Timestamp(ns)", "Timestamp(s)", "Timestamp(ns, \"Europe/Berlin\")"] {
        for function in functions() {
            comparison.check(&random.table(&types(&[name, name]), 100), &function).await;
        }
    }
    comparison.finish(30);
}

#[tokio::test(flavor = "multi_thread")]
async fn casts_among_times() {
    let (mut random, mut comparison) = (Random::new(43), Comparison::default());
    let casts =
        |types: &[&str]| Vec::from_iter(types.iter().map(|to| format!("arrow_cast(c0, '{to}')")));
    for table in tables(&mut random) {
        let own = table.column(1).data_type().to_string();
        let mut targets =
            vec!["Date32", "Date64", "Int64", "Timestamp(ms)", "Timestamp(µs, \"America/Havana\")"];
        if own.starts_with("Timestamp") {
            targets.extend(["Time32(s)", "Time64(ns)", "Float64"]);
            comparison.check_all(&table, &["c0 + (c1 - c0)", "CAST(c1 - c0 AS BIGINT)"]).await;
        } else {
            comparison.check(&table, "c0 + id").await;
        }
        targets.retain(|to| *to != own);
        comparison.check_all(&table, &casts(&targets)).await;
    }
    let numbers = random.table(&types(&["Int32"]), ROWS);
    comparison
        .check_all(&numbers, &casts(&["Date32", "Date64", "Timestamp(s)", "Duration(ms)"]))
        .await;

    let times = table(&mut random, "Timestamp(µs)", "", 1_000_000);
    let times =
        table_of([as_type(Arc::clone(times.column(1)), "Time64(µs)"), Arc::clone(times.column(3))]);
    comparison.check_all(&times, &casts(&["Time32(ms)", "Time64(ns)", "Int64"])).await;
    let functions =
        ["date_part('hour', c0)", "date_part('millisecond', c0)", "date_part('epoch', c0)"];
    comparison.check_all(&times, &functions).await;
    comparison.check_all(&times, &["date_trunc('minute', c0)", "c0 + c1", "c0 - c1"]).await;
    comparison.finish(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_calendar_is_chronos() {
    let (mut random, mut comparison) = (Random::new(44), Comparison::default());
    let far = (0..2000).map(|_| random.0.random_range(-89_000_000..89_000_000));
    let days = Vec::from_iter((-26_000..-25_000).chain(10_500..11_500).chain(far));
    let table = table_of([Arc::new(Date32Array::from(days.clone())) as ArrayRef]);
    let date = |day: &i32| NaiveDate::from_num_days_from_ce_opt(day + 719_163).unwrap();
    fn number(date: NaiveDate) -> i64 {
        i64::from(date.num_days_from_ce()) - 719_163
    }
    type Oracle = fn(NaiveDate) -> i64;
    let oracles: [(&str, Oracle); 5] = [
        ("extract(year FROM c0)", |date| date.year().into()),
        ("extract(doy FROM c0)", |date| date.ordinal().into()),
        ("extract(week FROM c0)", |date| date.iso_week().week().into()),
        ("c0 + INTERVAL '13 months 2 days'", |date| number(date + Months::new(13) + Days::new(2))),
        ("c0 - INTERVAL '100 years'", |date| number(date - Months::new(1200))),
    ];
    for (expression, oracle) in oracles {
        let found = as_type(comparison.check(&table, expression).await, "Int64");
        let expected = days.iter().map(|day| oracle(date(day)));
        assert!(found.as_primitive::<Int64Type>().iter().flatten().eq(expected), "{expression}");
    }
    comparison.finish(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn range_offsets_are_computed_on_the_device() {
    let mut random = Random::new(45);
    let intervals = ["INTERVAL '1 month 1 day'", "INTERVAL '1 day 90 minutes'"];
    let times = tables(&mut random).into_iter().map(|table| (table, intervals));
    let numbers =
        ["Int8", "UInt64", "Float32", "Decimal128(15, 2)", "Decimal256(50, 1)"].map(|name| {
            let keys =
                Int64Array::from_iter_values((0..ROWS).map(|_| random.0.random_range(-128..128)));
            (table_of([as_type(Arc::new(keys), name)]), ["3", "100"])
        });
    for (table, [before, after]) in times.chain(numbers) {
        let session = Session::gpu();
        session.register("t", vec![vec![table]]);
        let frame = format!("RANGE BETWEEN {before} PRECEDING AND {after} FOLLOWING");
        let window = format!("count(*) OVER (ORDER BY c0{} {frame})", random.pick(&["", " DESC"]));
        let ran =
            check_on_device(&session, &format!("SELECT id, {window} FROM {ON_DEVICE} ORDER BY id"))
                .await;
        assert!(ran.text().contains("computes=[range_target"), "{}", ran.text());
    }
}
