//! Seeded random frames on the CPU and on the GPU, compared with a direct search for their rows.

use std::sync::Arc;

use chrono::{DateTime, Days, Months, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};

use crate::slt::cells;
use crate::support::random::Random;
use crate::support::{Ran, Session, assert_same};
use crate::windows::{ends, frame, select};

/// An order key that is made from the integer `k`.
#[derive(Clone, Copy)]
pub struct Key {
    sql: &'static str,
    value: fn(&mut Random) -> i64,
    offset: fn(i64) -> String,
    /// The value of `k` that is so many offsets higher.
    shift: fn(i64, i64) -> i128,
}

const fn number(sql: &'static str, value: fn(&mut Random) -> i64) -> Key {
    Key { sql, value, offset: |n| n.to_string(), shift: |k, by| i128::from(k) + i128::from(by) }
}

const LOCAL_TIME: &str = "arrow_cast(k, 'Timestamp(s, \"Europe/Berlin\")')";

/// Around the clock changes of March 26 and October 29, 2023.
const DAYS: Key = Key {
    sql: LOCAL_TIME,
    value: |random| random.pick(&[1679616000, 1698364800]) + 1200 * random.below(300) as i64,
    offset: |n| format!("INTERVAL '{n} days'"),
    shift: |k, by| on_the_clock(k, 0, by),
};

/// Around the ends of January, February and March, 2023.
const MONTHS: Key = Key {
    sql: LOCAL_TIME,
    value: |random| {
        random.pick(&[1674691200, 1677283200, 1679788800]) + 1800 * random.below(330) as i64
    },
    offset: |n| format!("INTERVAL '{n} months'"),
    shift: |k, by| on_the_clock(k, by, 0),
};

const KEYS: [Key; 7] = [
    number("k::TINYINT UNSIGNED", |random| random.pick(&[0, 240]) + random.below(16) as i64),
    number("k::TINYINT", |random| random.below(256) as i64 - 128),
    number("k", |random| random.pick(&[i64::MIN, -9, i64::MAX - 19]) + random.below(20) as i64),
    number("arrow_cast(k, 'Dictionary(Int16, Int64)')", |random| random.below(50) as i64),
    number("k * (1.0 - id % 2 * 2 * (k = 0)::INT)", |random| random.below(9) as i64 - 4),
    DAYS,
    MONTHS,
];

/// Berlin is one or two hours ahead. Trying one hour first gives the later of two equal local times,
/// and reads a skipped one on the clock from before the change.
fn on_the_clock(seconds: i64, months: i64, days: i64) -> i128 {
    let zone: Tz = "Europe/Berlin".parse().unwrap();
    let ahead = |seconds| {
        let utc = DateTime::from_timestamp(seconds, 0).unwrap().naive_utc();
        i64::from(zone.offset_from_utc_datetime(&utc).fix().local_minus_utc())
    };
    let local = DateTime::from_timestamp(seconds + ahead(seconds), 0).unwrap();
    let (by_months, by_days) =
        (Months::new(months.unsigned_abs() as u32), Days::new(days.unsigned_abs()));
    let local =
        if months + days > 0 { local + by_months + by_days } else { local - by_months - by_days };
    let fitting = [3600, 7200].into_iter().find(|hours| ahead(local.timestamp() - hours) == *hours);
    (local.timestamp() - fitting.unwrap_or(3600)).into()
}

struct Row {
    id: i64,
    p: i64,
    k: Option<i64>,
}

pub struct Case {
    key: Key,
    rows: Vec<Row>,
    units: &'static str,
    direction: &'static str,
    ends: [Option<i64>; 2],
}

impl Case {
    fn random(random: &mut Random, key: Key, rows: i64, partitions: usize) -> Case {
        let row = |id| {
            let k = (random.below(12) > 0).then(|| (key.value)(random));
            Row { id, p: random.below(partitions) as i64, k }
        };
        let rows = (0..rows).map(row).collect();
        let units = random.pick(&["RANGE", "RANGE", "RANGE", "GROUPS", "ROWS"]);
        Case { key, rows, units, direction: random.direction(), ends: ends(random) }
    }

    /// One partition of times in the last days of three months, with these `ends` in months.
    pub fn of_months(random: &mut Random, rows: i64, ends: [Option<i64>; 2]) -> Case {
        let value = |random: &mut Random| {
            random.pick(&[1674950400, 1677542400, 1680048000]) + 3600 * random.below(71) as i64
        };
        Case { units: "RANGE", ends, ..Case::random(random, Key { value, ..MONTHS }, rows, 1) }
    }

    pub fn session(&self, random: &mut Random) -> Session {
        let column = |of: fn(&Row) -> Option<i64>| {
            Arc::new(self.rows.iter().map(of).collect::<Int64Array>()) as ArrayRef
        };
        let columns = [
            ("id", column(|it| Some(it.id))),
            ("p", column(|it| Some(it.p))),
            ("k", column(|it| it.k)),
        ];
        let session = Session::gpu();
        session.register("t", random.partitions(&RecordBatch::try_from_iter(columns).unwrap()));
        session
    }

    /// Each function is evaluated in another way on the CPU. The last three depend on the order of
    /// peers, and so are only for frames of rows.
    pub fn sql(&self, functions: usize) -> String {
        let all = [
            "count(*)",
            "sum(id::DOUBLE) FILTER (WHERE id % 3 > 0)",
            "bit_xor(id)",
            "min(id)",
            "first_value(id)",
            "nth_value(nullif(id, id / 3 * 3), 2) IGNORE NULLS",
            "nth_value(nullif(id, id / 3 * 3), -2) IGNORE NULLS",
        ];
        let Case { key, units, direction, ends, .. } = *self;
        let offset = |n: i64| if units == "RANGE" { (key.offset)(n) } else { n.to_string() };
        let (unique, most) = if units == "ROWS" { (", id", 7) } else { ("", 4) };
        let frame = frame(units, ends, offset);
        let window = format!("PARTITION BY p ORDER BY {} {direction}{unique} {frame}", key.sql);
        select(&all[..functions.min(most)], &window)
    }

    pub fn check(&self, ran: &Ran, sql: &str) {
        let number = |text: &String| text.trim_end_matches(".0").parse::<i64>().ok();
        let found = ran.batches.iter().flat_map(cells);
        let found: Vec<Vec<_>> = found.map(|row| row.iter().map(number).collect()).collect();
        let row = |(row, frame): (&Row, Vec<i64>)| {
            let kept = || frame.iter().copied().filter(|id| id % 3 > 0);
            let cell = |column| match column {
                0 => Some(row.id),
                1 => Some(frame.len() as i64),
                2 => kept().reduce(|a, b| a + b),
                3 => frame.iter().copied().reduce(|a, b| a ^ b),
                4 => frame.iter().copied().min(),
                5 => frame.first().copied(),
                6 => kept().nth(1),
                _ => kept().nth_back(1),
            };
            (0..found[0].len()).map(cell).collect::<Vec<_>>()
        };
        let expected: Vec<_> = self.rows.iter().zip(self.frames()).map(row).collect();
        assert_same(&found, &expected, sql);
    }

    /// The ids in each row's frame.
    fn frames(&self) -> Vec<Vec<i64>> {
        let sign = if self.direction.starts_with("DESC") { -1 } else { 1 };
        let null = if self.direction.ends_with("FIRST") { i128::MIN } else { i128::MAX };
        let place_of = |row: &Row| row.k.map_or(null, |k| i128::from(k) * i128::from(sign));
        let mut sorted: Vec<_> = self.rows.iter().collect();
        sorted.sort_by_key(|row| (row.p, place_of(row)));
        let mut frames = vec![Vec::new(); sorted.len()];
        for partition in sorted.chunk_by(|a, b| a.p == b.p) {
            let runs = partition.chunk_by(|a, b| self.units != "ROWS" && a.k == b.k);
            let runs = (0..).zip(runs).flat_map(|(run, peers)| vec![run; peers.len()]);
            let places: Vec<i128> = match self.units {
                "RANGE" => partition.iter().map(|row| place_of(row)).collect(),
                _ => runs.collect(),
            };
            let ids: Vec<_> = partition.iter().map(|row| row.id).collect();
            for (row, own) in partition.iter().zip(&places) {
                let bound = |offset: i64| match (self.units, row.k) {
                    ("RANGE", Some(k)) if offset != 0 => {
                        (self.key.shift)(k, offset * sign) * i128::from(sign)
                    }
                    ("RANGE", _) => *own,
                    _ => own + i128::from(offset),
                };
                let [start, end] = self.ends.map(|offset| offset.map(bound));
                let start = start.map_or(0, |start| places.partition_point(|it| *it < start));
                let end = end.map_or(ids.len(), |end| places.partition_point(|it| *it <= end));
                frames[row.id as usize] = ids[start..end.max(start)].to_vec();
            }
        }
        frames
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn frames_hold_the_rows_that_their_bounds_say() {
    let mut random = Random::new(1);
    for round in 0..70 {
        let partitions = random.pick(&[1, 3, 40]);
        let case = Case::random(&mut random, KEYS[round % KEYS.len()], 250, partitions);
        let (session, sql) = (case.session(&mut random), case.sql(usize::MAX));
        if round < 4 * KEYS.len() {
            case.check(&session.run_on_gpu(&sql).await, &sql);
        }
        session.set("datafusion.execution.batch_size", random.pick(&[3, 16, 8192]));
        case.check(&session.cpu().run(&sql).await, &sql);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cpu_keeps_the_rows_that_a_bound_can_move_back_to() {
    let mut random = Random::new(2);
    for (key, direction) in
        [(DAYS, "ASC NULLS LAST"), (MONTHS, "ASC NULLS FIRST"), (MONTHS, "DESC NULLS LAST")]
    {
        for ends in [[Some(-1), Some(0)], [None, Some(-1)], [None, Some(1)], [Some(-2), Some(-1)]] {
            let case =
                Case { units: "RANGE", direction, ends, ..Case::random(&mut random, key, 600, 1) };
            let (session, sql) = (case.session(&mut random), case.sql(usize::MAX));
            session.set("datafusion.execution.batch_size", 4);
            case.check(&session.cpu().run(&sql).await, &sql);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sliding_sum_of_negative_zeros_is_positive_as_any_other_sum_is() {
    let session = Session::gpu();
    let zeros = "(SELECT value AS id, -0.0::DOUBLE * value AS x FROM range(1, 4))";
    let calls = "concat(x, ' ', sum(x) OVER w, ' ', avg(x) OVER w) = '-0.0 0.0 0.0'";
    let sql =
        format!("SELECT ({calls})::BIGINT FROM {zeros} WINDOW w AS (ORDER BY id ROWS 1 PRECEDING)");
    assert_eq!(session.run_on_gpu(&sql).await.ids(), [1; 3]);
    assert_eq!(session.cpu().run(&sql).await.ids(), [1; 3]);
}
