//! Random windows and groups over slices cut anywhere, against the same work on the whole table.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, new_null_array};
use arrow::compute::{SortOptions, cast, concat as concat_arrays};
use arrow::datatypes::{DataType, Int64Type};
use rand::prelude::*;

use super::{Segmented, Sliced};
use crate::algorithms::gather::take;
use crate::algorithms::sort::sorted_table;
use crate::algorithms::{
    Aggregate, Edge, Function, Groups, Selection, SortKey, Window, WindowFunction, WindowOutput,
    concat, takes_frame,
};
use crate::columns::{Table, upload_column};
use crate::device::Stream;
use crate::device::kernels::{Quantile, Ranking};
use crate::error::{Error, Result};
use crate::testing::stream;

const PARTITION: usize = 0;
const KEY: usize = 1;
/// The key less and plus `OFFSET`.
const SHIFTED: [usize; 2] = [2, 3];
const INTEGER: usize = 4;
const FLOAT: usize = 5;
const DECIMAL: usize = 6;
const TEXT: usize = 7;
const MASK: usize = 8;
const ID: usize = 9;
const OFFSET: i64 = 3;
const ROWS: usize = 150;

fn by(column: usize) -> SortKey {
    SortKey { column, options: SortOptions::default() }
}

/// Most rows are of one partition, and the key has anything from one value to few ties.
fn random_table(stream: &Stream, random: &mut StdRng) -> Table {
    let mut numbers = |values: &[i64], skew: f64| -> Int64Array {
        let values = *values.choose(random).unwrap();
        let nulls = *[0.0, 0.1, 0.1, 0.9].choose(random).unwrap();
        let number = |_| {
            let number = if random.random_bool(skew) { 2 } else { random.random_range(0..values) };
            (!random.random_bool(nulls)).then_some(number)
        };
        (0..ROWS).map(number).collect()
    };
    let (partition, key) = (numbers(&[1, 6], 0.6), numbers(&[1, 4, 20, 200], 0.1));
    let (integer, mask) = (numbers(&[100], 0.0), numbers(&[3], 0.0));
    let shifted = |offset| Arc::new(key.unary::<_, Int64Type>(|key| key + offset));
    let text = integer.iter().map(|n| n.map(|n| format!("{n}{}", "-".repeat(n as usize % 20))));
    let columns: [ArrayRef; 10] = [
        Arc::new(partition),
        Arc::new(key.clone()),
        shifted(-OFFSET),
        shifted(OFFSET),
        Arc::new(integer.clone()),
        cast(&integer, &DataType::Float64).unwrap(),
        cast(&integer, &DataType::Decimal128(9, 2)).unwrap(),
        Arc::new(text.collect::<StringArray>()),
        Arc::new(mask.iter().map(|n| n.map(|n| n > 0)).collect::<BooleanArray>()),
        Arc::new(Int64Array::from_iter_values(0..ROWS as i64)),
    ];
    let columns = columns.iter().flat_map(|array| upload_column(stream, array).unwrap().columns);
    Table { rows: ROWS, columns: columns.collect() }
}

fn aggregate(function: Function, value: usize, result: DataType, random: &mut StdRng) -> Aggregate {
    let skips_nulls = !matches!(function, Function::Nth(_) | Function::List) || random.random();
    let mask = random.random_bool(0.3).then_some(MASK);
    let otherwise = new_null_array(&result, 1);
    let key = matches!(function, Function::MinBy | Function::MaxBy).then_some(ID);
    Aggregate {
        function,
        value: Some(value),
        key,
        skips_nulls,
        is_distinct: false,
        mask,
        otherwise,
    }
}

fn random_aggregate(random: &mut StdRng) -> Aggregate {
    let functions = [
        (Function::Count, INTEGER, DataType::Int64),
        (Function::Sum, INTEGER, DataType::Int64),
        (Function::Sum, DECIMAL, DataType::Decimal128(19, 2)),
        (Function::Mean, FLOAT, DataType::Float64),
        (Function::Mean, DECIMAL, DataType::Decimal128(13, 6)),
        (Function::Variance { sample: true, root: false }, FLOAT, DataType::Float64),
        (Function::BitAnd, INTEGER, DataType::Int64),
        (Function::BitXor, INTEGER, DataType::Int64),
        (Function::Min, TEXT, DataType::Utf8),
        (Function::Max, INTEGER, DataType::Int64),
        (Function::Nth(random.random_range(1..9)), TEXT, DataType::Utf8),
        (Function::Nth(-random.random_range(1..9)), INTEGER, DataType::Int64),
        (Function::List, INTEGER, DataType::LargeBinary),
        (Function::Concat { separator: ", ".to_string() }, TEXT, DataType::Utf8),
    ];
    let (function, value, result) = functions.choose(random).unwrap().clone();
    aggregate(function, value, result, random)
}

fn random_framed(random: &mut StdRng) -> WindowFunction {
    let mut offsets = [0; 2].map(|_| *[-25, -2, -1, 0, 0, 1, 2, 25].choose(random).unwrap());
    offsets.sort_unstable();
    let units = random.random_range(0..3);
    let [start, end] = offsets.map(|offset: i64| match units {
        _ if random.random_bool(0.35) => Edge::Unbounded,
        0 => Edge::Rows(offset),
        1 => Edge::Groups(offset),
        _ if offset == 0 => Edge::Groups(0),
        _ => Edge::Values {
            target: SHIFTED[usize::from(offset > 0)],
            preceding: offset < 0,
            setback: 0,
        },
    });
    WindowFunction::Framed { start, end, aggregate: random_aggregate(random) }
}

fn window(functions: Vec<WindowFunction>) -> Segmented {
    let outputs = (0..functions.len()).map(WindowOutput::Function).chain([WindowOutput::Input(ID)]);
    let (partition_by, order_by, outputs) = (vec![by(PARTITION)], vec![by(KEY)], outputs.collect());
    let window =
        Window { partition_by, order_by, presorted: false, functions, keep: None, outputs };
    Segmented::Window(Arc::new(window))
}

fn groups(aggregates: Vec<(Vec<SortKey>, Aggregate)>) -> Segmented {
    let outputs = (0..=aggregates.len()).collect();
    Segmented::Groups(Arc::new(Groups { keys: vec![by(PARTITION)], aggregates, outputs }))
}

fn read(stream: &Stream, result: Selection) -> Result<Vec<ArrayRef>> {
    let table = result.into_table(stream)?;
    Ok(table.read(stream, 0..table.rows)?.1)
}

/// Variances differ in their last bits.
fn comparable(parts: &[Vec<ArrayRef>]) -> Vec<ArrayRef> {
    let whole = |column: usize| {
        let parts: Vec<_> = parts.iter().map(|part| &*part[column] as _).collect();
        let whole = concat_arrays(&parts).unwrap();
        match whole.as_any().downcast_ref::<Float64Array>() {
            Some(floats) => {
                let round = |x: f64| (x * 1e4 + 0.123_456).floor();
                Arc::new(floats.iter().map(|x| x.map(round)).collect::<Float64Array>())
            }
            None => whole,
        }
    };
    (0..parts[0].len()).map(whole).collect()
}

/// How a sliced run went.
struct Outcome {
    /// Why the partitions from some one on were left over.
    refusal: Option<Error>,
    fetched_again: bool,
}

/// Checks that the sliced result, with that of any remainder, is the result for the whole table.
fn check(work: Segmented, random: &mut StdRng, slice_bytes: usize) -> Outcome {
    let stream = &stream();
    let table = sorted_table(stream, &random_table(stream, random), &work.order()).unwrap();
    let (mut slices, mut start) = (Vec::new(), 0);
    while start < ROWS {
        let end = ROWS.min(start + [1, 7, 33, 33].choose(random).unwrap());
        let rows = stream.write((start as u32..end as u32).collect()).unwrap();
        slices.push(take(stream, &table, &rows).unwrap());
        start = end;
    }
    let (mut sliced, mut parts) = (Sliced::new(work.clone(), slice_bytes), Vec::new());
    let (mut furthest, mut fetched_again) = (0, false);
    let refusal = loop {
        if parts.len() % 3 == 2 {
            sliced.shorten_steps();
        }
        let earliest = sliced.earliest();
        let mut slice = |number: usize| {
            assert!(number >= earliest);
            (furthest, fetched_again) = (number.max(furthest), fetched_again || number < furthest);
            Ok(slices.get(number).cloned())
        };
        match sliced.next(stream, &mut slice, |result| read(stream, result)) {
            Ok(Some(part)) => parts.push(part),
            end => break end.err(),
        }
    };
    let whole = |table: &Table| read(stream, work.run_whole(stream, table).unwrap()).unwrap();
    if refusal.is_some() {
        let (held, next) = sliced.remainder().expect("a refusal comes before a partition's output");
        parts.push(whole(&concat(stream, held.iter().chain(&slices[next..])).unwrap()));
    }
    assert_eq!(comparable(&parts), comparable(&[whole(&table)]));
    Outcome { refusal, fetched_again }
}

/// Checks the work of each seed, and that most could be split and some were.
fn check_many(seeds: u64, work: impl Fn(&mut StdRng) -> Segmented) {
    let outcomes = (0..seeds).map(|seed| {
        println!("seed {seed}");
        let random = &mut StdRng::seed_from_u64(seed);
        check(work(random), random, 5000)
    });
    let finished: Vec<_> = outcomes.filter(|outcome| outcome.refusal.is_none()).collect();
    assert!(finished.len() as u64 > seeds / 2, "only {} were finished", finished.len());
    assert!(finished.iter().any(|outcome| outcome.fetched_again));
}

#[test]
fn rankings_count_across_slices() {
    use Ranking::*;
    let rankings = [RowNumber, Rank, DenseRank, PercentRank, CumeDist, Ntile(7), Ntile(u64::MAX)];
    check_many(8, |_| window(rankings.map(WindowFunction::Ranking).into()));
}

#[test]
fn frames_reach_across_slices() {
    check_many(40, |random| window(vec![random_framed(random), random_framed(random)]));
}

#[test]
fn groups_are_summarized_in_their_own_orders() {
    check_many(12, |random| {
        let quantiles = [Quantile::Median, Quantile::Interpolated(random.random())];
        let quantile = Function::Quantile(*quantiles.choose(random).unwrap());
        let mut aggregates =
            vec![(vec![by(FLOAT)], aggregate(quantile, FLOAT, DataType::Float64, random))];
        aggregates.retain(|_| random.random_bool(0.7));
        for order in [vec![by(KEY), by(ID)], vec![by(ID)], Vec::new()] {
            aggregates.push((order, random_aggregate(random)));
        }
        groups(aggregates)
    });
}

fn random_holistic(random: &mut StdRng) -> Aggregate {
    let (fraction, descending) = (random.random(), random.random());
    let functions = [
        (Function::Count, TEXT, DataType::Int64, true),
        (Function::Count, KEY, DataType::Int64, true),
        (Function::Sum, KEY, DataType::Int64, true),
        (Function::Mean, FLOAT, DataType::Float64, true),
        (Function::Quantile(Quantile::Median), FLOAT, DataType::Float64, random.random()),
        (
            Function::Quantile(Quantile::Discrete { fraction, descending }),
            KEY,
            DataType::Int64,
            random.random(),
        ),
        (Function::Mode { descending }, KEY, DataType::Int64, false),
        (Function::Mode { descending }, TEXT, DataType::Utf8, false),
    ];
    let (function, value, result, is_distinct) = functions.choose(random).unwrap().clone();
    Aggregate { is_distinct, ..aggregate(function, value, result, random) }
}

#[test]
fn copies_of_a_value_lie_in_several_slices() {
    check_many(30, |random| {
        let holistic = [random_holistic(random), random_holistic(random)];
        let mut aggregates = Vec::from(holistic.map(|it| (vec![it.by_value()], it)));
        aggregates.push((Vec::new(), aggregate(Function::MaxBy, TEXT, DataType::Utf8, random)));
        groups(aggregates)
    });
}

#[test]
fn holistic_frames_reach_across_slices() {
    check_many(20, |random| {
        loop {
            let WindowFunction::Framed { start, end, .. } = random_framed(random) else { continue };
            let aggregate = random_holistic(random);
            if takes_frame(&aggregate, start, end) {
                return window(vec![WindowFunction::Framed { start, end, aggregate }]);
            }
        }
    });
}

#[test]
fn what_cannot_be_split_is_left_over_whole() {
    let random = &mut StdRng::seed_from_u64(1);
    let list = aggregate(Function::List, ID, DataType::LargeBinary, random);
    let sum = aggregate(Function::Sum, ID, DataType::Int64, random);
    let far = WindowFunction::Framed { start: Edge::Rows(0), end: Edge::Rows(99), aggregate: sum };
    for work in [groups(vec![(Vec::new(), list)]), window(vec![far])] {
        let refusal = check(work, random, 100).refusal.unwrap();
        assert!(refusal.to_string().contains("of its partition at once"), "{refusal}");
    }
}
