//! Seeded random windows on the CPU and on the GPU, compared with stock DataFusion, or with a direct
//! computation of each frame where stock is known to be wrong.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};

use crate::support::random::{Random, encoded_and_nested_types, flat_types};
use crate::support::{Session, agrees_with_stock, assert_same};

/// A table `t` with a skewed partition key `p`, an order key `k` with ties, and small numbers `n`.
pub fn numbers(random: &mut Random, rows: usize, more: &[DataType]) -> (Session, RecordBatch) {
    let table = random.table(more, rows);
    let mut column = |values: usize, lowest: i64, skewed: bool| -> ArrayRef {
        let null_odds = random.pick(&[usize::MAX, 20, 3]);
        let value = |_| {
            let value = if skewed && random.below(2) == 0 { 0 } else { random.below(values) };
            (random.below(null_odds) != 0).then_some(value as i64 + lowest)
        };
        Arc::new((0..rows).map(value).collect::<Int64Array>())
    };
    let extra = [
        ("p", column(1 + rows / 15, 0, true)),
        ("k", column(40, -20, false)),
        ("n", column(200, -100, false)),
    ];
    let schema = table.schema();
    let columns = schema
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .zip(table.columns().iter().cloned());
    let table = RecordBatch::try_from_iter_with_nullable(
        columns.chain(extra).map(|(name, array)| (name, array, true)),
    )
    .unwrap();

    let session = Session::gpu();
    session.register("t", random.partitions(&table));
    session.set("gpu.chunk_rows", random.pick(&[0, 97]));
    (session, table)
}

/// A valid frame's two ends, as offsets: `None` is unbounded.
pub fn ends(random: &mut Random) -> [Option<i64>; 2] {
    let mut offsets = [0; 2].map(|_| random.pick(&[-300, -7, -2, -1, 0, 0, 1, 3, 40]));
    offsets.sort();
    offsets.map(|offset| (random.below(4) != 0).then_some(offset))
}

pub fn frame(
    units: &str,
    [start, end]: [Option<i64>; 2],
    offset: impl Fn(i64) -> String,
) -> String {
    let bound = |end: Option<i64>, side: &str| match end {
        None => format!("UNBOUNDED {side}"),
        Some(0) => "CURRENT ROW".to_string(),
        Some(n) => format!("{} {}", offset(n.abs()), if n < 0 { "PRECEDING" } else { "FOLLOWING" }),
    };
    format!("{units} BETWEEN {} AND {}", bound(start, "PRECEDING"), bound(end, "FOLLOWING"))
}

pub fn select(functions: &[&str], window: &str) -> String {
    let columns: Vec<_> = functions
        .iter()
        .enumerate()
        .map(|(i, function)| format!("{function} OVER w AS f{i}"))
        .collect();
    format!("SELECT id, {} FROM t WINDOW w AS ({window}) ORDER BY id", columns.join(", "))
}

/// Their results do not depend on the order within a frame.
const AGGREGATES: [&str; 19] = [
    "count(*)",
    "count(n)",
    "sum(n)",
    "avg(n)",
    "min(n)",
    "max(n)",
    "sum(abs(n)::INT UNSIGNED)",
    "sum((n + 1)::DECIMAL(9, 2))",
    "avg((n + 1)::DECIMAL(9, 2))",
    "avg((n + 2)::DECIMAL(30, 3))",
    "sum((n + 3)::DECIMAL(60, 20))",
    "avg((n + 3)::DECIMAL(60, 20))",
    "min('the number ' || n)",
    "max('' || n)",
    "max((n + 4)::REAL)",
    "sum(n) FILTER (WHERE k > 0)",
    "count(*) FILTER (WHERE n > k)",
    "sum(arrow_cast(n, 'Duration(ms)'))",
    "bit_xor(n::INT)",
];

pub fn random_window(random: &mut Random) -> String {
    let (units, unique) = random.pick(&[("ROWS", ", id"), ("RANGE", ""), ("GROUPS", "")]);
    let partition = random.pick(&["", "PARTITION BY p", "PARTITION BY p", "PARTITION BY n, p"]);
    let frame = frame(units, ends(random), |n| n.to_string());
    let window = format!("{partition} ORDER BY k {}{unique} {frame}", random.direction());
    select(&[0; 4].map(|_| random.pick(&AGGREGATES[..18])), &window)
}

#[tokio::test(flavor = "multi_thread")]
async fn aggregates_over_every_kind_of_frame() {
    let mut random = Random::new(1);
    for _ in 0..60 {
        let rows = random.pick(&[1, 30, 300, 300, 900]);
        let (session, _) = numbers(&mut random, rows, &[]);
        agrees_with_stock(&session, &random_window(&mut random)).await;
    }
}

/// Stock has these only for frames that never lose a row.
#[tokio::test(flavor = "multi_thread")]
async fn aggregates_over_growing_frames() {
    let mut random = Random::new(2);
    let functions = [
        "bit_and((n | 77)::SMALLINT)",
        "bit_or(n::TINYINT & 21)",
        AGGREGATES[18],
        "bool_and(n > -90)",
        "bool_or(n > 90)",
        "array_agg(n)",
        "string_agg('<' || n, ' and also ')",
    ];
    for window in [
        "PARTITION BY p ORDER BY k, id",
        "ORDER BY id DESC",
        "PARTITION BY k ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 2 FOLLOWING",
    ] {
        let (session, _) = numbers(&mut random, 200, &[]);
        agrees_with_stock(&session, &select(&functions, window)).await;
        agrees_with_stock(&session, &select(&AGGREGATES, "PARTITION BY p")).await;
        agrees_with_stock(&session, &select(&AGGREGATES[..6], "")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn range_offsets_over_numbers_dates_and_timestamps() {
    let mut random = Random::new(3);
    type Offset = fn(i64) -> String;
    let keys: [(&str, Offset); 7] = [
        ("k::SMALLINT", |n| n.to_string()),
        ("k / 4.0", |n| format!("{n}.25")),
        ("k::DECIMAL(30, 2)", |n| format!("{n}.5")),
        ("k::DECIMAL(50, 1)", |n| n.to_string()),
        ("(k * 9 + 20000)::INT::DATE", |n| format!("INTERVAL '{n} months'")),
        ("to_timestamp_seconds(k * 5000)", |n| format!("INTERVAL '{n} hours'")),
        ("arrow_cast(1616886000 + k * 3600, 'Timestamp(s, \"Europe/Berlin\")')", |n| {
            format!("INTERVAL '{n} days'")
        }),
    ];
    for (key, offset) in keys {
        for _ in 0..4 {
            let (session, _) = numbers(&mut random, 200, &[]);
            let frame = frame("RANGE", ends(&mut random), offset);
            let window =
                format!("PARTITION BY p % 2 ORDER BY {key} {} {frame}", random.direction());
            agrees_with_stock(&session, &select(&["count(*)", "sum(id)"], &window)).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rankings_over_every_key_type() {
    let mut random = Random::new(4);
    for data_type in flat_types().into_iter().chain(["Dictionary(Int32, Utf8)".parse().unwrap()]) {
        // Stock tells -0 from +0.
        let stock_key = if data_type.is_floating() {
            "CASE WHEN c0 = 0 THEN abs(c0) ELSE c0 END"
        } else {
            "c0"
        };
        let (session, _) = numbers(&mut random, 150, &[data_type]);
        let check = async |sql: String| {
            let expected = session.stock().run(&sql.replace("c0", stock_key)).await.rows();
            assert_same(&session.run_on_gpu(&sql).await.rows(), &expected, &sql);
            assert_same(&session.cpu().run(&sql).await.rows(), &expected, &sql);
        };
        let by_peers = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()"];
        let window = format!(
            "PARTITION BY p % 2 ORDER BY c0 {} ROWS UNBOUNDED PRECEDING",
            random.direction()
        );
        check(select(&by_peers, &window)).await;
        session.set("datafusion.execution.target_partitions", 1);
        let by_rows = ["row_number()", "ntile(1)", "ntile(7)", "ntile(99999999999)"];
        check(select(&by_rows, "PARTITION BY c0 ORDER BY k, id")).await;
    }
}

/// They are rebuilt from the sorted words, if they have no nulls and the first word holds them.
#[tokio::test(flavor = "multi_thread")]
async fn keys_come_out_as_they_went_in() {
    let mut random = Random::new(12);
    let unsigned = ["TINYINT", "INT", "BIGINT"].map(|name| format!("{name} UNSIGNED"));
    let signed = ["TINYINT", "SMALLINT", "INT", "BIGINT", "DECIMAL(20, 9)", "DECIMAL(50, 30)"];
    for name in signed.map(String::from).into_iter().chain(unsigned) {
        let lowest = if name.ends_with("UNSIGNED") { 3 } else { -61 };
        let key = format!("CAST(id * 7 % 31 * 4 + {lowest} AS {name})");
        let (session, _) = numbers(&mut random, 150, &[]);
        // The second key begins in the first word, and ends in the next.
        let keys = format!("SELECT id, {key} AS a, (id % 5 - 2) * 2305843009213693951 AS b FROM t");
        session.register("u", vec![session.stock().run(&keys).await.batches]);
        let [first, second] = [random.direction(), random.direction()];
        let window = format!("rank() OVER (ORDER BY a {first}, b {second})");
        agrees_with_stock(&session, &format!("SELECT *, {window} FROM u ORDER BY id")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn value_functions_over_every_type() {
    let mut random = Random::new(5);
    let nested = encoded_and_nested_types()
        .into_iter()
        .filter(|t| !matches!(t, DataType::RunEndEncoded(..)));
    for data_type in flat_types().into_iter().chain(nested) {
        let (session, _) = numbers(&mut random, 120, &[data_type]);
        let functions = [
            "lag(c0)",
            "lead(c0, 3)",
            "lag(n, -2, 7)",
            "lead('' || n, 1, 'a default that is long')",
            "lead(n, 0)",
            "first_value(c0)",
            "last_value(c0)",
            "nth_value(c0, 2)",
            "nth_value(c0, -3)",
            "count(c0)",
        ];
        let window = format!(
            "PARTITION BY p ORDER BY k, id {}",
            frame("ROWS", ends(&mut random), |n| n.to_string())
        );
        agrees_with_stock(&session, &select(&functions, &window)).await;
    }
}

/// For each row of `table`, the rows of its ROWS frame over `PARTITION BY p ORDER BY id`.
fn frames(table: &RecordBatch, [start, end]: [Option<i64>; 2]) -> Vec<Vec<usize>> {
    let p: Vec<_> = table["p"].as_primitive::<Int64Type>().iter().collect();
    let frame = |row: usize| {
        let partition: Vec<_> = (0..p.len()).filter(|other| p[*other] == p[row]).collect();
        let place = partition.binary_search(&row).unwrap() as i64;
        let within = |i: &i64| {
            start.is_none_or(|start| *i >= place + start) && end.is_none_or(|end| *i <= place + end)
        };
        (0..partition.len() as i64).filter(within).map(|i| partition[i as usize]).collect()
    };
    (0..p.len()).map(frame).collect()
}

/// Checks each of `functions` against `direct`, which gets a frame's values that are not null.
async fn check_directly(
    seed: u64,
    value: &str,
    ends: impl Fn(&mut Random) -> [Option<i64>; 2],
    functions: &[(&str, Direct)],
) {
    let mut random = Random::new(seed);
    for _ in 0..10 {
        let (session, table) = numbers(&mut random, 400, &[]);
        let floats = async |session: &Session, sql: &str| -> Vec<Float64Array> {
            let ran = session.run(sql).await;
            let whole = concat_batches(&ran.plan.schema(), &ran.batches).unwrap();
            let float = |column: &ArrayRef| {
                cast(column, &DataType::Float64).unwrap().as_primitive::<Float64Type>().clone()
            };
            whole.columns()[1..].iter().map(float).collect()
        };
        let values =
            floats(&session.stock(), &format!("SELECT id, {value} AS x FROM t ORDER BY id"))
                .await
                .remove(0);
        let ends = ends(&mut random);
        let calls: Vec<_> = functions.iter().map(|(call, _)| call.replace('$', value)).collect();
        let window =
            format!("PARTITION BY p ORDER BY id {}", frame("ROWS", ends, |n| n.to_string()));
        let sql = select(&calls.iter().map(String::as_str).collect::<Vec<_>>(), &window);
        session.set("datafusion.execution.batch_size", random.pick(&[7, 8192]));
        let mut results = floats(&session, &sql).await;
        results.extend(floats(&session.cpu(), &sql).await);

        for (row, frame) in frames(&table, ends).into_iter().enumerate() {
            let frame: Vec<_> = frame
                .into_iter()
                .filter(|row| values.is_valid(*row))
                .map(|row| values.value(row))
                .collect();
            for ((call, direct), result) in functions.iter().cycle().zip(&results) {
                let (found, expected) =
                    (result.is_valid(row).then(|| result.value(row)), direct(&frame));
                let close = |(a, b): (f64, f64)| {
                    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 1e-9 * b.abs().max(1.0)
                };
                assert!(
                    found.zip(expected).map_or(found == expected, close),
                    "{call}, row {row}: {found:?}, not {expected:?}: {sql}"
                );
            }
        }
    }
}

type Direct = fn(&[f64]) -> Option<f64>;

fn sum(values: &[f64]) -> Option<f64> {
    values.iter().copied().reduce(|a, b| a + b)
}

fn variance(values: &[f64], correction: usize) -> Option<f64> {
    let mean = sum(values)? / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (values.len() > correction).then(|| squares / (values.len() - correction) as f64)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_huge_or_infinite_float_spoils_only_its_own_frames() {
    let value = "CASE id % 97 WHEN 5 THEN 1e20 WHEN 50 THEN 'inf'::DOUBLE WHEN 51 THEN 'NaN'::DOUBLE ELSE abs(n) / 7.0 END";
    let functions: [(_, Direct); 2] =
        [("sum($)", sum), ("avg($)", |frame| Some(sum(frame)? / frame.len() as f64))];
    check_directly(6, value, ends, &functions).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sliding_variances_bits_and_values_that_ignore_nulls() {
    let functions: [(_, Direct); 9] = [
        ("var($ / 3.0 + 1000)", |frame| Some(variance(frame, 1)? / 9.0)),
        ("var_pop($)", |frame| variance(frame, 0)),
        ("stddev($)", |frame| variance(frame, 1).map(f64::sqrt)),
        ("stddev_pop($)", |frame| variance(frame, 0).map(f64::sqrt)),
        ("bit_and($)", |frame| {
            frame.iter().map(|n| *n as i64).reduce(|a, b| a & b).map(|n| n as f64)
        }),
        ("bool_or($ > 90)", |frame| frame.iter().map(|n| f64::from(*n > 90.0)).reduce(f64::max)),
        ("first_value($) IGNORE NULLS", |frame| frame.first().copied()),
        ("last_value($) IGNORE NULLS", |frame| frame.last().copied()),
        ("nth_value($, 3) IGNORE NULLS", |frame| frame.get(2).copied()),
    ];
    check_directly(7, "n", ends, &functions).await;
    let lead: Direct = |later| later.get(1).copied().or(Some(-1.0));
    check_directly(8, "n", |_| [Some(1), None], &[("lead($, 2, -1) IGNORE NULLS", lead)]).await;
    check_directly(
        9,
        "n",
        |_| [None, Some(-1)],
        &[("lag($) IGNORE NULLS", |earlier| earlier.last().copied())],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn operators_above_a_window_stay_right() {
    let ranked = "(SELECT id, p, k, rank() OVER (PARTITION BY p ORDER BY k) AS r FROM t)";
    let (session, _) = numbers(&mut Random::new(10), 600, &[]);
    session.set("datafusion.optimizer.hash_join_single_partition_threshold", 0);
    session.set("datafusion.optimizer.hash_join_single_partition_threshold_rows", 0);
    session.set("datafusion.execution.batch_size", 64);
    for partitions in [1, 4, 16] {
        session.set("datafusion.execution.target_partitions", partitions);
        for sql in [
            format!(
                "SELECT x.id, x.r, t.id FROM {ranked} x JOIN t ON x.p = t.p AND x.r = t.n ORDER BY 1, 3"
            ),
            format!("SELECT p, count(*), sum(r) FROM {ranked} GROUP BY p ORDER BY p"),
            format!("SELECT p, k, r FROM {ranked} ORDER BY p, k LIMIT 17 OFFSET 40"),
            format!("SELECT count(*) FROM (SELECT r FROM {ranked} LIMIT 17) WHERE r > 0"),
            format!("SELECT id FROM {ranked} WHERE r > 1 AND 4 > r AND k < 0 ORDER BY id"),
            format!("SELECT id FROM {ranked} WHERE r > 9999 UNION ALL SELECT 1 ORDER BY id"),
        ] {
            agrees_with_stock(&session, &sql).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mean_that_does_not_fit_is_an_error_as_on_the_cpu() {
    let (session, _) = numbers(&mut Random::new(11), 5, &[]);
    let sql = format!(
        "SELECT avg('{}'::DECIMAL(38, 0) - id::DECIMAL(38, 0)) OVER (ORDER BY id) FROM t",
        "9".repeat(36)
    );
    for session in [session.cpu(), session] {
        assert!(session.error(&sql).await.to_lowercase().contains("arithmetic overflow"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn opposite_windows_share_one_sort() {
    let (session, _) = numbers(&mut Random::new(12), 300, &[]);
    let calls =
        ["lag(n, 2, 5)", "lead(n)", "first_value(n)", "last_value(n)", "nth_value(n, 2)", "sum(n)"];
    for frame in [
        "",
        "ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING",
        "RANGE BETWEEN 9 PRECEDING AND 40 FOLLOWING",
    ] {
        let over = |direction| {
            calls
                .map(|call| format!("{call} OVER (PARTITION BY p ORDER BY id {direction} {frame})"))
        };
        let sql = format!(
            "SELECT id, {} FROM t ORDER BY id",
            [over("ASC"), over("DESC")].concat().join(", ")
        );
        let ran = agrees_with_stock(&session, &sql).await;
        assert_eq!(ran.text().matches("presorted").count(), 1, "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_never_makes_two_calls_equal() {
    let (session, _) = numbers(&mut Random::new(13), 50, &[]);
    let alike = [
        "sum(n) FILTER (WHERE k > 1)",
        "sum(CASE WHEN k > 1 THEN n END)",
        "count(n) FILTER (WHERE k = k OR true)",
        "count(n)",
    ];
    agrees_with_stock(&session, &select(&alike[..2], "")).await;
    session.set("gpu.placement", "always");
    agrees_with_stock(&session, &select(&alike, "")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_by_rank_passes_on_the_columns_of_its_rows() {
    let (session, _) = numbers(&mut Random::new(14), 700, &[DataType::Utf8, DataType::Boolean]);
    for condition in [
        "row_number() OVER (PARTITION BY p ORDER BY k DESC, id) = 1",
        "rank() OVER (PARTITION BY c1, p ORDER BY k NULLS FIRST) <= 3",
        "dense_rank() OVER (PARTITION BY c0 ORDER BY c0, n DESC) > 1",
        "ntile(4) OVER (ORDER BY n, id) = 2",
        "rank() OVER () = 1",
        "row_number() OVER (PARTITION BY p ORDER BY id) > 700",
    ] {
        let sql = format!("SELECT c1, id, c0, p FROM t QUALIFY {condition} ORDER BY id");
        let ran = agrees_with_stock(&session, &sql).await;
        assert!(ran.text().contains("keep=["), "{}", ran.text());
    }
}
