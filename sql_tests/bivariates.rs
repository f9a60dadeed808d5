//! Correlations, covariances and regressions of groups and frames, against sums of exact integers.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Float64Type, Int64Type, UInt64Type};

use crate::support::random::Random;
use crate::support::{Ran, Session};
use crate::windows::numbers;

/// The squares of values this far from zero have no room in a double for their spread.
const OFFSET: i64 = 1_000_000_000;

const FUNCTIONS: [&str; 11] = [
    "corr",
    "covar_samp",
    "covar_pop",
    "regr_slope",
    "regr_intercept",
    "regr_r2",
    "regr_avgx",
    "regr_avgy",
    "regr_sxx",
    "regr_syy",
    "regr_sxy",
];

/// The results of [`FUNCTIONS`] for `pairs` of y and x.
fn statistics(pairs: &[[i128; 2]]) -> [Option<f64>; 11] {
    let count = pairs.len() as i128;
    let sum = |side: usize| pairs.iter().map(|pair| pair[side]).sum::<i128>();
    let products = |a: usize, b: usize| {
        let sum_of_products: i128 = pairs.iter().map(|pair| pair[a] * pair[b]).sum();
        (count * sum_of_products - sum(a) * sum(b)) as f64 / count as f64
    };
    let (n, yy, xx, xy) = (count as f64, products(0, 0), products(1, 1), products(0, 1));
    let [y, x] = [0, 1].map(|side| sum(side) as f64 / n);
    let results = [
        xy / (xx * yy).sqrt(),
        xy / (n - 1.0),
        xy / n,
        xy / xx,
        y - xy / xx * x,
        xy * xy / (xx * yy),
        x,
        y,
        xx,
        yy,
        xy,
    ];
    // Each result that is not defined is a zero divided by zero.
    results.map(|result| (!result.is_nan()).then_some(result))
}

/// All the functions and `regr_count`, each followed by `suffix`.
fn calls(suffix: &str) -> String {
    let names = FUNCTIONS.iter().chain(&["regr_count"]);
    let call = |name| format!("{name}(n, k + {OFFSET}) {suffix} AS {name}");
    names.map(call).collect::<Vec<_>>().join(", ")
}

fn column(table: &RecordBatch, name: &str) -> Vec<Option<i64>> {
    table[name].as_primitive::<Int64Type>().iter().collect()
}

/// Checks each row of `ran` against the pairs in those rows of `table` that `members` lists for it.
fn check(ran: &Ran, table: &RecordBatch, members: &[Vec<usize>]) {
    let found = concat_batches(&ran.plan.schema(), &ran.batches).unwrap();
    assert_eq!(found.num_rows(), members.len());
    let (ys, xs) = (column(table, "n"), column(table, "k"));
    for (row, members) in members.iter().enumerate() {
        let pair = |&at: &usize| Some([ys[at]?, xs[at]? + OFFSET].map(i128::from));
        let pairs: Vec<_> = members.iter().filter_map(pair).collect();
        assert_eq!(found["regr_count"].as_primitive::<UInt64Type>().value(row), pairs.len() as u64);
        for (name, expected) in FUNCTIONS.into_iter().zip(statistics(&pairs)) {
            let found = found[name].as_primitive::<Float64Type>().iter().nth(row).unwrap();
            // The intercept lies at x = 0, so it magnifies the rounding of the slope.
            let scale = if name == "regr_intercept" { OFFSET as f64 } else { pairs.len() as f64 };
            let is_near = |(a, b): (f64, f64)| (a - b).abs() <= 1e-5 * (b.abs() + scale);
            assert!(
                found.zip(expected).map_or(found == expected, is_near),
                "{name} of {pairs:?} is {expected:?}, not {found:?}"
            );
        }
    }
}

async fn check_everywhere(
    session: &Session,
    sql: &str,
    table: &RecordBatch,
    members: &[Vec<usize>],
) {
    let ran = session.run_on_gpu(sql).await;
    check(&ran, table, members);
    assert!(ran.rows() == session.run_on_gpu(sql).await.rows(), "{sql} has other bits each time");
    check(&session.cpu().run(sql).await, table, members);
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_of_values_far_from_zero() {
    let mut random = Random::new(1);
    for rows in [1, 40, 2500] {
        let (session, table) = numbers(&mut random, rows, &[]);
        let (keys, ids) = (column(&table, "p"), column(&table, "id"));
        let mut order = Vec::from_iter(0..rows);
        order.sort_by_key(|row| keys[*row]);
        let groups = order.chunk_by(|a, b| keys[*a] == keys[*b]);
        let kept = |row: &usize| ids[*row].unwrap() % 3 == 0;
        let groups: Vec<_> = groups.map(|it| it.iter().copied().filter(kept).collect()).collect();
        let filtered = calls("FILTER (WHERE id % 3 = 0)");
        let sql = format!("SELECT p, {filtered} FROM t GROUP BY p ORDER BY p NULLS FIRST");
        check_everywhere(&session, &sql, &table, &groups).await;
        check_everywhere(&session, &format!("SELECT {} FROM t", calls("")), &table, &[order]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn frames_of_values_far_from_zero() {
    let rows = 700;
    let (session, table) = numbers(&mut Random::new(2), rows, &[]);
    for (frame, before, after) in [
        ("ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING", 3, 1),
        ("ROWS UNBOUNDED PRECEDING", rows, 0),
        ("ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING", 0, rows),
    ] {
        let members =
            |row: usize| (row.saturating_sub(before)..rows.min(row + after + 1)).collect();
        let calls = calls(&format!("OVER (ORDER BY id {frame})"));
        let sql = format!("SELECT {calls} FROM t ORDER BY id");
        check_everywhere(&session, &sql, &table, &Vec::from_iter((0..rows).map(members))).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_larger_than_the_memory() {
    let rows = 60_000;
    let (session, table) = numbers(&mut Random::new(3), rows, &[]);
    session.set("gpu.memory_limit", "1M");
    session.set("gpu.chunk_rows", 0);
    let ran = session.run_on_gpu(&format!("SELECT {} FROM t", calls(""))).await;
    assert!(ran.metric("runs") > 1, "{}", ran.text());
    check(&ran, &table, &[Vec::from_iter(0..rows)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn results_stay_within_their_bounds() {
    let session = Session::gpu();
    let line = "(VALUES (0.1, 0.3), (0.2, 0.6), (0.7, 2.1)) t(x, y)";
    let huge = "(VALUES (1e308), (1e308)) t(x)";
    for sql in [
        format!(
            "SELECT (corr(x, y) = 1 AND corr(-x, y) = -1 AND regr_r2(y, x) = 1)::BIGINT FROM {line}"
        ),
        format!(
            "SELECT min((m = 1e308)::BIGINT) FROM (SELECT regr_avgx(1, x) OVER (ROWS 1 PRECEDING) AS m FROM {huge})"
        ),
    ] {
        assert_eq!(session.run_on_gpu(&sql).await.ids(), [1], "{sql}");
        assert_eq!(session.cpu().run(&sql).await.ids(), [1], "{sql}");
    }
}
