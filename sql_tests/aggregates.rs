//! GROUP BY, DISTINCT and grouping sets by hashing.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};

use crate::support::emulator::isolated;
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::profile::profile;
use crate::support::random::{Random, flat_types, types};
use crate::support::{Ran, Session, assert_same};
use crate::windows::numbers;

fn sorted(ran: &Ran) -> Vec<Vec<u8>> {
    let mut rows = ran.rows();
    rows.sort();
    rows
}

/// Runs `sql`, and compares its rows, in any order, with the CPU's.
pub async fn agrees_with_the_cpu(session: &Session, sql: &str) -> Ran {
    let (ran, expected) = (session.run(sql).await, session.cpu().run(sql).await);
    assert_eq!(ran.plan.schema(), expected.plan.schema(), "{sql}");
    assert_same(&sorted(&ran), &sorted(&expected), sql);
    ran
}

/// The same, and the GPU has hashed all the rows.
async fn is_hashed(session: &Session, sql: &str) -> Ran {
    let ran = agrees_with_the_cpu(session, sql).await;
    let places =
        [ran.metric("rows_aggregated_on_gpu").min(1), ran.metric("rows_aggregated_on_cpu")];
    assert!(ran.used_the_gpu() && places == [1, 0], "{sql} was not hashed:\n{}", ran.text());
    ran
}

/// The floats are multiples of a quarter, so that their sums are exact in any order.
const CALLS: [&str; 20] = [
    "count(*)",
    "count(n)",
    "count(*) FILTER (WHERE k > 3)",
    "sum(n)",
    "sum(n * 10000000000000) FILTER (WHERE k < 0)",
    "sum(abs(n)::BIGINT UNSIGNED)",
    "sum(n / 4.0)",
    "sum((n + 1)::DECIMAL(9, 1))",
    "sum((n + 2)::DECIMAL(38, 30))",
    "avg(n)",
    "avg(n::DECIMAL(9, 2)) FILTER (WHERE k % 2 = 0)",
    "avg((n + 1)::DECIMAL(30, 3))",
    "min(n)",
    "max('number ' || (n * 100000))",
    "min(n::DECIMAL(20, 2)) FILTER (WHERE k > 15)",
    "bool_and(n > -90)",
    "bool_or(n > 90)",
    "bit_and(n)",
    "bit_or(n::SMALLINT)",
    "bit_xor(n::INT)",
];

fn random_calls(random: &mut Random) -> String {
    let calls = (0..random.pick(&[1, 3, 12])).map(|i| format!("{} AS f{i}", random.pick(&CALLS)));
    calls.collect::<Vec<_>>().join(", ")
}

#[tokio::test(flavor = "multi_thread")]
async fn random_aggregates_by_random_keys() {
    let mut random = Random::new(1);
    for _ in 0..50 {
        let rows = random.pick(&[1, 30, 300, 2500]);
        let (session, _) = numbers(&mut random, rows, &[]);
        let calls = random_calls(&mut random);
        let keys = ["", "p", "id", "p % 3, 'k' || (k % 2)", "(p % 2 - 0.5) * (k % 2)", "k > 0, n"];
        let sql = match random.pick(&keys) {
            "" => format!("SELECT sum(id), {calls} FROM t"),
            keys => format!("SELECT {keys}, {calls} FROM t GROUP BY {keys}"),
        };
        is_hashed(&session, &sql).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_flat_type_is_a_key_and_has_extremes() {
    let mut random = Random::new(2);
    for data_type in flat_types().into_iter().chain(types(&["Dictionary(Int32, Utf8)"])) {
        let (session, _) = numbers(&mut random, 400, std::slice::from_ref(&data_type));
        is_hashed(&session, "SELECT c0, count(*), sum(n) FROM t GROUP BY c0").await;
        is_hashed(&session, "SELECT DISTINCT k % 2, c0 FROM t").await;
        if !matches!(data_type, DataType::Null | DataType::FixedSizeBinary(_)) {
            is_hashed(&session, "SELECT p, min(c0), max(c0), count(c0) FROM t GROUP BY p").await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn grouping_sets_of_any_aggregates() {
    let mut random = Random::new(3);
    let sets =
        ["ROLLUP (p, s)", "CUBE (p, s)", "GROUPING SETS ((p), (s), (p), ())", "p, ROLLUP (s)"];
    let rows = "(SELECT *, 'a key of some length ' || (k % 3) AS s FROM t)";
    for sets in sets {
        let (session, _) = numbers(&mut random, 300, &[]);
        let query = |calls: &str| {
            format!("SELECT p, s, grouping(p, s), {calls} FROM {rows} GROUP BY {sets}")
        };
        is_hashed(&session, &query(&format!("max(s), {}", random_calls(&mut random)))).await;
        let ran =
            agrees_with_the_cpu(&session, &query("median(p), count(s), count(DISTINCT n)")).await;
        assert!(ran.used_the_gpu() && ran.text().contains("GpuGroupSortExec"), "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_rows_make_a_group_for_each_set_without_keys() {
    let (session, _) = numbers(&mut Random::new(4), 10, &[]);
    for (group_by, rows) in
        [("", 1), ("GROUP BY p", 0), ("GROUP BY GROUPING SETS ((), (p), ())", 2)]
    {
        let sql = format!("SELECT count(*), sum(n) FROM t WHERE id * id < 0 {group_by}");
        let ran = agrees_with_the_cpu(&session, &sql).await;
        assert!(ran.text().contains("GpuAggregateExec") && ran.ids() == vec![0; rows], "{sql}");
    }
}

/// A table `t` of a key `k`, an integer `n` and a float `x`, and each key's count and sum of `n`.
fn ledger(rows: usize, groups: usize) -> (RecordBatch, BTreeMap<i64, [i64; 2]>) {
    let mut random = Random::new(5);
    let keys: Vec<_> = (0..rows).map(|_| random.below(groups) as i64 * 7919).collect();
    let values: Vec<_> = (0..rows).map(|_| random.below(1 << 40) as i64 - (1 << 39)).collect();
    let mut totals = BTreeMap::<_, [i64; 2]>::new();
    for (key, value) in keys.iter().zip(&values) {
        let [count, sum] = totals.entry(*key).or_default();
        (*count, *sum) = (*count + 1, *sum + value);
    }
    let floats = Float64Array::from_iter_values(values.iter().map(|value| 1e9 / *value as f64));
    let [keys, values] =
        [keys, values].map(|column| Arc::new(Int64Array::from(column)) as ArrayRef);
    (
        RecordBatch::try_from_iter([("k", keys), ("n", values), ("x", Arc::new(floats))]).unwrap(),
        totals,
    )
}

fn in_batches(table: &RecordBatch, partitions: usize, batch_rows: usize) -> Session {
    let starts =
        |partition| (partition * batch_rows..table.num_rows()).step_by(partitions * batch_rows);
    let batch = |start: usize| table.slice(start, batch_rows.min(table.num_rows() - start));
    let session = Session::with(&[("gpu.placement", "always")]);
    session.register("t", (0..partitions).map(|it| starts(it).map(batch).collect()).collect());
    session
}

const TOTALS: &str = "SELECT k, count(*), sum(n), sum(x), avg(x) FROM t GROUP BY k";

fn totals_of(ran: &Ran) -> BTreeMap<i64, [i64; 2]> {
    let rows = ran.batches.iter().flat_map(|batch| {
        let cell = |column: usize, row| batch.column(column).as_primitive::<Int64Type>().value(row);
        (0..batch.num_rows()).map(move |row| (cell(0, row), [cell(1, row), cell(2, row)]))
    });
    let totals: BTreeMap<_, _> = rows.collect();
    assert_eq!(totals.len(), ran.ids().len(), "no group comes twice");
    totals
}

#[test]
fn the_bits_are_the_same_in_any_memory_and_on_any_devices() {
    isolated(
        "aggregates::the_bits_are_the_same_in_any_memory_and_on_any_devices",
        &[("EMULATED_GPUS", "3")],
        async {
            let (table, totals) = ledger(24_000, 15_000);
            let mut first = None;
            for (partitions, batch_rows, limit, devices, proof) in [
                (1, 8192, "1G", "0", "rows_aggregated_on_gpu"),
                (3, 700, "1G", "0,1,2", "bytes_swapped"),
                (4, 500, "1M", "0", "runs"),
                (2, 500, "1M", "0,1", "runs"),
            ] {
                let session = in_batches(&table, partitions, batch_rows);
                session.set("gpu.memory_limit", limit);
                session.set("gpu.devices", devices);
                let ran = session.run_on_gpu(TOTALS).await;
                assert!(totals_of(&ran) == totals && ran.metric(proof) > 0, "{limit} on {devices}");
                assert_same(&sorted(&ran), first.get_or_insert(sorted(&ran)), "float sums");
            }
        },
    );
}

#[test]
fn device_memory_follows_the_groups() {
    isolated("aggregates::device_memory_follows_the_groups", &[], async {
        let (table, totals) = ledger(100_000, 50);
        let session = in_batches(&table, 2, 1000);
        session.set("gpu.memory_limit", "1M");
        let ran = session.run_on_gpu(TOTALS).await;
        assert_eq!(
            (totals_of(&ran), ran.metric("runs"), ran.metric("rows_aggregated_on_cpu")),
            (totals, 0, 0)
        );
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn decimals_of_every_width_and_precision_add_up() {
    let session = Session::gpu();
    let widths = [(32, 9), (64, 18), (128, 38), (256, 59)];
    for (bits, most) in widths {
        for precision in [3, 9, 18, 25, 26, 38, 59].into_iter().filter(|it| *it <= most) {
            let value = format!("arrow_cast(value - 7, 'Decimal{bits}({precision}, 0)')");
            let sql = format!(
                "SELECT sum({value})::BIGINT FROM range(100) GROUP BY value % 2 ORDER BY 1"
            );
            let ran = session.run(&sql).await;
            assert!(
                ran.ids() == [2100, 2150] && ran.metric("rows_aggregated_on_gpu") == 100,
                "{sql}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_final_sum_has_to_fit() {
    let (session, _) = numbers(&mut Random::new(6), 40, &[]);
    let huge = "(id % 2 * 2 - 1) * 9000000000000000000";
    assert_eq!(is_hashed(&session, &format!("SELECT sum({huge}) FROM t")).await.ids(), [0]);
    let error = session.error(&format!("SELECT sum({huge}) FROM t GROUP BY id % 2")).await;
    assert!(error.contains("a result of sum does not fit Int64"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_region_reaches_from_the_scan_through_the_groups_to_a_sort() {
    let (folder, session) = (Folder::new(), Session::gpu());
    let path = folder.write("t.parquet", &encode(&ledger(3000, 40).0, row_groups_of(500)));
    let path = path.display();
    let sql = format!(
        "SELECT k % 7 AS d, sum(n * 2) AS s FROM '{path}' WHERE x > 0 GROUP BY 1 HAVING count(*) > 5 ORDER BY s"
    );
    let ran = is_hashed(&session, &sql).await;
    assert!(
        !ran.text().contains("OnCpuExec") && ran.text().contains("GpuParquetExec"),
        "{}",
        ran.text()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn require_lets_a_plain_group_by_stay_on_the_cpu() {
    let (session, _) = numbers(&mut Random::new(7), 40, &[]);
    let ran = agrees_with_the_cpu(&session, "SELECT p, approx_distinct(n) FROM t GROUP BY p").await;
    assert!(ran.text().contains("OnCpuExec: the GPU has no approx_distinct"), "{}", ran.text());
}

#[test]
fn the_first_rows_tell_whether_there_are_groups_enough_for_the_gpu() {
    isolated(
        "aggregates::the_first_rows_tell_whether_there_are_groups_enough_for_the_gpu",
        &[],
        async {
            let dear_merges =
                [("/units/stock_merged_state", 1e-3), ("/units/job", 2.0), ("/host/context", 1e-3)];
            for (groups, is_for_gpu) in [(10, false), (1 << 20, true)] {
                let (table, totals) = ledger(20_000, groups);
                let session = in_batches(&table, 2, 1000);
                session.set("gpu.placement", "auto");
                let _file = session.use_profile(profile(&dear_merges));
                let ran = session.run(TOTALS).await;
                assert!(
                    totals_of(&ran) == totals && ran.text().contains("on_gpu_from="),
                    "{}",
                    ran.text()
                );
                assert_eq!(ran.used_the_gpu(), is_for_gpu, "{}", ran.text());
                assert_eq!(ran.text().contains("moved_to_cpu=[with about 10 groups"), !is_for_gpu);
            }
        },
    );
}
