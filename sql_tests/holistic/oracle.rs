//! Calls over the table of `windows::numbers`, each with a direct computation of its result.

use std::cmp::Reverse;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};

use crate::support::Ran;
use crate::support::random::Random;

#[derive(Clone, Copy)]
pub struct Row {
    pub id: usize,
    pub p: Option<i64>,
    pub k: Option<i64>,
    n: Option<i64>,
}

pub fn rows_in(table: &RecordBatch) -> Vec<Row> {
    let [p, k, n] = ["p", "k", "n"].map(|name| table[name].as_primitive::<Int64Type>());
    let rows = p.iter().zip(k).zip(n).enumerate();
    rows.map(|(id, ((p, k), n))| Row { id, p, k, n }).collect()
}

/// Where the GPU has a function. Each place includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Place {
    Group,
    Partition,
    FrameWithAnOpenEnd,
    AnyFrame,
}

/// SQL with `$` for the value, its place, and its result for some values, which ascend. Each comes
/// with the `id % 7` of its row.
type Function = (&'static str, Place, fn(&[(i64, i64)]) -> Option<f64>);

const FUNCTIONS: [Function; 24] = [
    ("count(DISTINCT $)", Place::AnyFrame, |it| Some(distinct(it).len() as f64)),
    (
        "count(DISTINCT 'a long prefix ' || $)",
        Place::AnyFrame,
        |it| Some(distinct(it).len() as f64),
    ),
    ("count(DISTINCT $ / 8.0)", Place::AnyFrame, |it| Some(distinct(it).len() as f64)),
    ("median($)", Place::AnyFrame, |it| interpolate(&all(it), 0.5)),
    ("median(($ + 0)::DECIMAL(20, 1))", Place::AnyFrame, |it| interpolate(&all(it), 0.5)),
    ("percentile_cont($, 0.3)", Place::AnyFrame, |it| interpolate(&all(it), 0.3)),
    ("percentile_disc($, 0.07)", Place::AnyFrame, |it| percentile(all(it), 7)),
    ("percentile_disc($, 0)", Place::AnyFrame, |it| percentile(all(it), 0)),
    ("percentile_disc($, 1)", Place::AnyFrame, |it| percentile(all(it), 100)),
    ("max_by($, id % 7)", Place::AnyFrame, |it| Some(it.iter().min_by_key(|it| -it.1)?.0 as f64)),
    ("arg_min($, id % 7)", Place::AnyFrame, |it| Some(it.iter().min_by_key(|it| it.1)?.0 as f64)),
    ("max(DISTINCT $)", Place::AnyFrame, |it| all(it).pop()),
    ("sum(DISTINCT $)", Place::FrameWithAnOpenEnd, |it| {
        distinct(it).into_iter().reduce(|a, b| a + b)
    }),
    ("avg(DISTINCT $)", Place::FrameWithAnOpenEnd, |it| mean(&distinct(it))),
    ("var_pop(DISTINCT $)", Place::FrameWithAnOpenEnd, |it| variance(&distinct(it))),
    ("stddev_pop(DISTINCT $)", Place::FrameWithAnOpenEnd, |it| {
        Some(variance(&distinct(it))?.sqrt())
    }),
    ("median(DISTINCT $)", Place::FrameWithAnOpenEnd, |it| interpolate(&distinct(it), 0.5)),
    ("percentile_disc(DISTINCT $, 0.55)", Place::FrameWithAnOpenEnd, |it| {
        percentile(distinct(it), 55)
    }),
    ("bit_xor(DISTINCT $)", Place::FrameWithAnOpenEnd, |it| {
        distinct(it).into_iter().reduce(|a, b| (a as i64 ^ b as i64) as f64)
    }),
    ("mode($)", Place::Partition, |it| mode(all(it))),
    ("mode() WITHIN GROUP (ORDER BY $ DESC)", Place::Group, |it| mode(descending(it))),
    ("percentile_disc(0.28) WITHIN GROUP (ORDER BY $)", Place::Group, |it| percentile(all(it), 28)),
    ("percentile_disc(0.5) WITHIN GROUP (ORDER BY $ DESC)", Place::Group, |it| {
        percentile(descending(it), 50)
    }),
    ("nth_value($, 2 ORDER BY $)", Place::Group, |it| all(it).get(1).copied()),
];

fn all(values: &[(i64, i64)]) -> Vec<f64> {
    values.iter().map(|value| value.0 as f64).collect()
}

fn descending(values: &[(i64, i64)]) -> Vec<f64> {
    all(values).into_iter().rev().collect()
}

fn distinct(values: &[(i64, i64)]) -> Vec<f64> {
    values.chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0 as f64).collect()
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn variance(values: &[f64]) -> Option<f64> {
    let middle = mean(values)?;
    mean(&values.iter().map(|value| (value - middle).powi(2)).collect::<Vec<_>>())
}

fn interpolate(values: &[f64], fraction: f64) -> Option<f64> {
    let place = fraction * values.len().checked_sub(1)? as f64;
    let (low, high) = (values[place as usize], values[place.ceil() as usize]);
    Some(low + (high - low) * place.fract())
}

fn percentile(values: Vec<f64>, percent: usize) -> Option<f64> {
    values.get((percent * values.len()).div_ceil(100).saturating_sub(1)).copied()
}

fn mode(values: Vec<f64>) -> Option<f64> {
    Some(values.chunk_by(f64::eq).min_by_key(|run| Reverse(run.len()))?[0])
}

/// A function of `n` or of `k`, with or without a filter on the other.
#[derive(Clone, Copy)]
pub struct Call {
    function: Function,
    is_of_n: bool,
    has_filter: bool,
}

impl Call {
    /// A call that the GPU has in this place.
    pub fn random(random: &mut Random, place: Place) -> Call {
        let functions: Vec<_> = FUNCTIONS.into_iter().filter(|it| it.1 >= place).collect();
        let (is_of_n, has_filter) = (random.below(2) == 0, random.below(3) == 0);
        Call { function: random.pick(&functions), is_of_n, has_filter }
    }

    /// The call of `n` whose SQL is `text`, with `$` for that value.
    pub fn named(text: &str) -> Call {
        let function = FUNCTIONS.into_iter().find(|it| it.0 == text).unwrap();
        Call { function, is_of_n: true, has_filter: false }
    }

    pub fn sql(&self) -> String {
        let (value, other) = if self.is_of_n { ("n", "k") } else { ("k", "n") };
        let call = self.function.0.replace('$', value);
        if self.has_filter { format!("{call} FILTER (WHERE {other} > 0)") } else { call }
    }

    pub fn of(&self, rows: &[Row]) -> Option<f64> {
        let counted = |row: &Row| {
            let (value, other) = if self.is_of_n { (row.n, row.k) } else { (row.k, row.n) };
            Some((value.filter(|_| !self.has_filter || other > Some(0))?, row.id as i64 % 7))
        };
        let mut values: Vec<_> = rows.iter().filter_map(counted).collect();
        values.sort_unstable();
        self.function.2(&values)
    }
}

/// Checks a numeric column of the result, but for the rounding of floats.
pub fn check_column(ran: &Ran, column: usize, expected: &[Option<f64>], sql: &str) {
    let doubles = |batch: &RecordBatch| cast(batch.column(column), &DataType::Float64).unwrap();
    let arrays: Vec<ArrayRef> = ran.batches.iter().map(doubles).collect();
    let found: Vec<_> = arrays.iter().flat_map(|it| it.as_primitive::<Float64Type>()).collect();
    assert_eq!(found.len(), expected.len(), "{sql}");
    for (row, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_near = found.zip(*expected).is_some_and(|(a, b)| (a - b).abs() < 1e-8);
        assert!(
            is_near || found == expected,
            "row {row} of f{column} is {found:?}, not {expected:?}: {sql}"
        );
    }
}
