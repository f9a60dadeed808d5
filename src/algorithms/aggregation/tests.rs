use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use num_bigint::BigInt;
use rand::prelude::*;

use super::*;
use crate::columns::upload_column;
use crate::device::tuning::{ACCUMULATE_TILE, PARTITION_TILE};
use crate::testing::{lengths_around, stream};

fn upload(stream: &Stream, columns: &[ArrayRef]) -> Table {
    let uploaded =
        columns.iter().map(|array| upload_column(stream, array).unwrap().columns.remove(0));
    Table { rows: columns[0].len(), columns: uploaded.collect() }
}

fn of(operation: Operation, value: Option<usize>) -> Accumulator {
    Accumulator { operation, value, mask: None }
}

fn wide_sum() -> Operation {
    Operation::Sum(DataType::Decimal128(38, 0))
}

#[test]
fn any_number_of_groups_with_or_without_partitioning() {
    let (stream, mut random) = (stream(), StdRng::seed_from_u64(1));
    let accumulators = vec![
        of(Operation::Count, None),
        of(wide_sum(), Some(2)),
        of(Operation::Max(DataType::Int64), Some(2)),
    ];
    let aggregation = Aggregation { keys: 2, accumulators };
    for (case, rows) in
        lengths_around(&[1, 32, PARTITION_TILE, ACCUMULATE_TILE]).into_iter().enumerate()
    {
        // A third of the rows are of one group, and the others are spread evenly.
        let groups = [1, 3, 70, 3000, 1 << 20][case % 5];
        let numbers: Vec<_> = (0..rows)
            .map(|_| random.random_range(0..groups) * random.random_range(0..3).min(1))
            .collect();
        let key =
            |n: &i64| ((n % 7 != 3).then_some(n / 5), "a long prefix".repeat(*n as usize % 5));
        let keys: Vec<_> = numbers.iter().map(key).collect();
        let values: Vec<_> = (0..rows)
            .map(|_| {
                random
                    .random_bool(0.7)
                    .then(|| random.random::<i64>() >> random.random_range(0..64))
            })
            .collect();
        let mut expected = BTreeMap::<_, (i64, Option<i128>, Option<i64>)>::new();
        for (key, value) in keys.iter().zip(&values) {
            let (count, sum, max) = expected.entry(key.clone()).or_default();
            *sum = value.map(|value| sum.unwrap_or(0) + i128::from(value)).or(*sum);
            (*count, *max) = (*count + 1, *value.max(max));
        }
        let table = upload(
            &stream,
            &[
                Arc::new(Int64Array::from_iter(keys.iter().map(|key| key.0))),
                Arc::new(StringViewArray::from_iter_values(keys.iter().map(|key| &key.1))),
                Arc::new(Int64Array::from(values)),
            ],
        );
        for most_unpartitioned in [0, usize::MAX] {
            let states =
                aggregation.run_partitioned_above(&stream, &table, most_unpartitioned).unwrap();
            let (groups, columns) = states.read(&stream, 0..states.rows).unwrap();
            let integer = |column: usize, row| {
                columns[column].as_primitive::<Int64Type>().iter().nth(row).unwrap()
            };
            let sums: Vec<_> = columns[3].as_primitive::<Decimal128Type>().iter().collect();
            let found = (0..groups).map(|row| {
                let key = (integer(0, row), columns[1].as_string_view().value(row).to_string());
                (key, (integer(2, row).unwrap(), sums[row], integer(4, row)))
            });
            assert_eq!(groups, expected.len(), "{rows} rows");
            assert_eq!(found.collect::<BTreeMap<_, _>>(), expected, "{rows} rows");
        }
    }
}

/// The sum of `values`, aggregated in parts of `part_rows` and then merged.
fn float_sum(stream: &Stream, values: &[f64], part_rows: usize) -> f64 {
    let partial = Aggregation { keys: 0, accumulators: vec![of(Operation::SumFloats, Some(0))] };
    let parts = values.chunks(part_rows).map(|part| {
        partial
            .run(stream, &upload(stream, &[Arc::new(Float64Array::from(part.to_vec()))]))
            .unwrap()
    });
    let states = crate::algorithms::concat(stream, parts.collect::<Vec<_>>().iter()).unwrap();
    let sum = Finish {
        state: 0,
        summed: Some(DataType::Float64),
        count: None,
        result_type: DataType::Float64,
    };
    let result = FinalAggregation::new(partial.merging(0), vec![sum]).run(stream, &states).unwrap();
    result.table.read(stream, 0..1).unwrap().1[0].as_primitive::<Float64Type>().value(0)
}

/// A finite double as a multiple of the least one.
fn exactly(number: f64) -> BigInt {
    let (exponent, fraction) = (number.to_bits() >> 52 & 2047, number.to_bits() % (1 << 52));
    let size = BigInt::from(fraction + (exponent.min(1) << 52)) << (exponent.max(1) - 1);
    if number < 0.0 { -size } else { size }
}

#[test]
fn a_float_sum_is_accurate_and_the_same_in_any_order() {
    let (stream, mut random) = (stream(), StdRng::seed_from_u64(2));
    for exponents in [0..3, 0..90, 980..1060, 1010..1030, 1900..2030, 0..2030] {
        let draw = |_| {
            f64::from_bits(
                random.random::<u64>() & !(2047 << 52)
                    | random.random_range(exponents.clone()) << 52,
            )
        };
        let mut values: Vec<_> = (0..300).map(draw).collect();
        let sum = float_sum(&stream, &values, 300);
        let error = exactly(sum) - values.iter().map(|value| exactly(*value)).sum::<BigInt>();
        let largest = exactly(values.iter().fold(0.0, |most, value| value.abs().max(most)));
        let allowed: BigInt = (exactly(sum.abs()) >> 53) + ((largest * 300) >> 64);
        assert!(error.magnitude() <= allowed.magnitude(), "{sum} for {exponents:?}");
        values.shuffle(&mut random);
        assert_eq!(float_sum(&stream, &values, 70).to_bits(), sum.to_bits());
    }
    let (max, infinity) = (f64::MAX, f64::INFINITY);
    for (values, sum) in
        [([max, max, -max], max), ([max, max, 0.0], infinity), ([1.0, -infinity, max], -infinity)]
    {
        assert_eq!(float_sum(&stream, &values, 2), sum);
    }
    assert!(float_sum(&stream, &[infinity, 1.0, -infinity], 2).is_nan());
}
