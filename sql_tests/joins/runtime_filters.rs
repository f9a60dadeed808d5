//! A scan on a join's probe side drops the rows that cannot match.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;

use crate::aggregates::agrees_with_the_cpu;
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::{Ran, Session};

const ROWS: i64 = 6000;

/// The table `t` has far more batches than its scan reads ahead. `at` ascends through zero, `k` and `s` are
/// scattered, and each is null now and then. The table `few` has keys near both ends of `at`.
async fn session(folder: &Folder, at_type: DataType) -> Session {
    let session = Session::with(&[("gpu.placement", "require"), ("gpu.chunk_rows", "100")]);
    session.set("datafusion.execution.target_partitions", 1);
    let numbers = |of: fn(i64) -> i64| (0..ROWS).map(move |id| (id % 13 > 0).then(|| of(id)));
    let at = cast(&Int64Array::from_iter(numbers(|id| id / 24 - 125)), &DataType::Int32).unwrap();
    let texts =
        numbers(|id| id * 31 % 97).map(|it| it.map(|it| format!("a rather long text {it}")));
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        ("at", cast(&at, &at_type).unwrap()),
        ("k", Arc::new(Int64Array::from_iter(numbers(|id| id * 7919 % 101)))),
        ("s", Arc::new(StringArray::from_iter(texts))),
    ];
    let table = RecordBatch::try_from_iter(columns).unwrap();
    folder.write("t.parquet", &encode(&table, row_groups_of(100)));
    session.register_files(&folder.path()).await;
    let values = "VALUES (0, 'a rather long text 7'), (100, 'a rather long text 96'), (NULL, NULL)";
    session.run(&format!("CREATE TABLE few AS SELECT * FROM ({values}) v(k, s)")).await;
    session
}

fn rows_scanned(ran: &Ran) -> usize {
    *ran.metrics("output_rows").last().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn row_groups_outside_the_keys_range_are_not_read() {
    for at_type in [DataType::Int8, DataType::Int32, DataType::Int64, DataType::Date32] {
        let folder = Folder::new();
        let session = session(&folder, at_type.clone()).await;
        let key = |number: &str| format!("(arrow_cast(({number})::INT, '{at_type}'))");
        // The row groups of 24 ids that begin with -25 and end with 24 are kept.
        let keys = ["-25", "NULL", "24"].map(key).join(", ");
        let sql = format!("SELECT id, s FROM t JOIN (VALUES {keys}) v(at) USING (at)");
        let ran = agrees_with_the_cpu(&session, &sql).await;
        assert!((24..=48).contains(&ran.metric("row_groups_pruned_join")), "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_are_dropped_as_they_are_decoded() {
    let folder = Folder::new();
    let session = session(&folder, DataType::Int32).await;
    for sql in [
        "SELECT id, at FROM t JOIN few USING (k)",
        "SELECT id, at FROM t JOIN few USING (s) WHERE id % 3 > 0",
        "SELECT id, few.k FROM few LEFT JOIN t ON t.k = few.k AND t.s = few.s",
        "SELECT id FROM t JOIN few ON (t.k IS NOT DISTINCT FROM few.k)",
        "SELECT id FROM t WHERE s IN (SELECT s FROM few)",
        "SELECT n FROM (SELECT id * 2 AS n, s FROM t) JOIN few USING (s)",
        "SELECT n FROM (SELECT id AS n, k FROM t UNION ALL SELECT at, k FROM t) u JOIN few USING (k)",
    ] {
        let ran = agrees_with_the_cpu(&session, sql).await;
        let tested = ran.metric("rows_tested_by_join") + 100 * ran.metric("row_groups_pruned_join");
        assert!(tested >= 4000 && rows_scanned(&ran) < 2500, "{sql}\n{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_passes_only_the_joins_that_it_cannot_change() {
    let folder = Folder::new();
    let session = session(&folder, DataType::Int32).await;
    session.set("datafusion.optimizer.join_reordering", false);
    let all = "(SELECT value AS k FROM range(110)) a";
    for (lower, passes) in [("JOIN", true), ("RIGHT JOIN", true), ("FULL JOIN", false)] {
        let probe_side = format!("(SELECT a.k, id, s FROM {all} {lower} t ON a.k = t.k) b");
        let sql = format!(
            "SELECT b.k, id FROM few JOIN {probe_side} ON (few.s IS NOT DISTINCT FROM b.s)"
        );
        let ran = agrees_with_the_cpu(&session, &sql).await;
        assert_eq!(ran.metric("rows_tested_by_join") > 0, passes, "{sql}\n{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_dropped_that_the_result_needs_or_that_is_not_worth_it() {
    let folder = Folder::new();
    let session = session(&folder, DataType::Int32).await;
    session.set("datafusion.optimizer.join_reordering", false);
    let untouched = async |sql: &str| {
        let ran = agrees_with_the_cpu(&session, sql).await;
        assert_eq!(rows_scanned(&ran), ROWS as usize, "{sql}\n{}", ran.text());
    };
    untouched("SELECT id, few.k FROM few RIGHT JOIN t ON few.k = t.id").await;
    untouched("SELECT k FROM few WHERE k NOT IN (SELECT k + 0 FROM t)").await;
    untouched("SELECT s FROM few WHERE s NOT IN (SELECT s FROM t)").await;
    untouched("SELECT id FROM range(101) JOIN t ON value = k").await;
    session.set("datafusion.optimizer.enable_join_dynamic_filter_pushdown", false);
    untouched("SELECT id FROM few JOIN t ON few.k = t.id").await;
}
