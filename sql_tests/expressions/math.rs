//! Mathematical functions, bitwise operators, and the widest decimals.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal256Array, Float64Array};
use datafusion::arrow::datatypes::i256;
use rand::Rng;

use super::guarded::{Comparison, as_type, table_of};
use super::{NUMBERS, ROWS};
use crate::support::random::{Random, types};

const FUNCTIONS: [&str; 16] = [
    "abs(c0)",
    "signum(c0)",
    "sqrt(abs(c0))",
    "floor(c0)",
    "ceil(c0)",
    "round(c0)",
    "round(c0, 1)",
    "round(c0, -1)",
    "round(c0, 12)",
    "trunc(c0)",
    "trunc(c0, 1)",
    "trunc(c0, -2)",
    "iszero(c0)",
    "isnan(c0) IS TRUE",
    "nanvl(c0, c1)",
    "-c0",
];

/// Halves, zeros, infinities and quiet NaNs, among ordinary numbers.
fn edges(random: &mut Random) -> ArrayRef {
    let special =
        [0.0, 0.5, 0.49999999999999994, 2.5, 15.0, 0.05, 4503599627370497.0, 1e300, 5e-324];
    let special = special.into_iter().chain([f64::INFINITY, f64::NAN]).flat_map(|it| [it, -it]);
    let ordinary = (0..200).map(|_| f64::from(random.0.random_range(-12_000..12_000)) / 100.0);
    Arc::new(Float64Array::from_iter(special.chain(ordinary).map(Some).chain([None])))
}

#[tokio::test(flavor = "multi_thread")]
async fn functions_of_every_number() {
    let (mut random, mut plain, mut wild) =
        (Random::new(21), Comparison::default(), Comparison::default());
    for name in NUMBERS.into_iter().chain(["Decimal256(50, 3)"]) {
        let functions = &FUNCTIONS[..FUNCTIONS.len() - usize::from(name.starts_with('U'))];
        let table = table_of([(); 2].map(|()| as_type(edges(&mut random), name)));
        plain.check_all(&table, functions).await;
        let some = [(); 5].map(|()| random.pick(functions));
        wild.check_all(&random.table(&types(&[name, name]), ROWS), &some).await;
    }
    plain.finish(0);
    wild.finish(25);
}

#[tokio::test(flavor = "multi_thread")]
async fn bitwise_operators_and_casts_of_integers() {
    let (mut random, mut comparison) = (Random::new(22), Comparison::default());
    for name in NUMBERS[..8].repeat(2) {
        let table = random.table(&types(&[name, name, "Boolean"]), ROWS);
        let casts = format!("arrow_cast(c2, '{name}')");
        let operators = ["c0 & c1", "c0 | c1", "c0 ^ c1", "c0 << c1", "c0 >> c1", &casts];
        comparison.check_all(&table, &operators).await;
        let casts = ["CAST(c0 AS BOOLEAN)", "CAST(c0 AS VARCHAR)", "CAST(c2 AS REAL)"];
        comparison.check_all(&table, &casts).await;
    }
    comparison.finish(0);
}

/// Decimals of every length up to `digits`.
fn wide(random: &mut Random, digits: u32, precision: u8, scale: i8) -> ArrayRef {
    let value = |_| {
        let bound = i256::from(10).wrapping_pow(random.0.random_range(0..=digits));
        (random.below(20) > 0)
            .then(|| i256::from_parts(random.0.random(), random.0.random()) % bound)
    };
    let array = Decimal256Array::from_iter((0..ROWS).map(value));
    Arc::new(array.with_precision_and_scale(precision, scale).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn decimals_of_256_bits() {
    let (mut random, mut comparison) = (Random::new(23), Comparison::default());
    let columns = [
        wide(&mut random, 60, 60, 10),
        wide(&mut random, 15, 40, 2),
        wide(&mut random, 50, 70, 10),
    ];
    let table = table_of(columns.into_iter().chain([edges(&mut random)].map(|it| {
        as_type(
            datafusion::arrow::compute::concat(&[&it, &it]).unwrap().slice(0, ROWS),
            "Decimal128(20, 4)",
        )
    })));
    let expressions = [
        "c0 + c1",
        "c0 - c2",
        "c0 * c1",
        "c0 / c1",
        "c0 / c2",
        "c0 % c2",
        "c1 * c3 + 1 > c2",
        "-c0",
        "CAST(c0 AS DOUBLE)",
        "CAST(c0 AS REAL)",
        "CAST(c1 AS INT)",
        "CAST(c0 AS DECIMAL(38, 3))",
        "CAST(c0 AS DECIMAL(45, 0))",
        "CAST(c2 AS DECIMAL(76, 40))",
        "CAST(c3 AS DECIMAL(76, 50))",
        "CAST(id - 150 AS DECIMAL(42, 40))",
        "CAST(CAST(c3 AS DOUBLE) AS DECIMAL(50, 7))",
    ];
    comparison.check_all(&table, &expressions).await;
    comparison.finish(0);
}
