//! What a top-k keeps, and what it tells the scan.

use tempfile::TempDir;

use crate::support::random::{Random, encoded_and_nested_types, flat_types};
use crate::support::{Session, assert_same};

/// A session with one partition, and a file of `query`'s rows in row groups of `group_rows`.
async fn with_file(query: &str, group_rows: usize) -> (Session, TempDir) {
    let (session, folder) = (Session::gpu(), TempDir::new().unwrap());
    session.set("datafusion.execution.target_partitions", 1);
    let path = folder.path().join("t.parquet").display().to_string();
    session
        .run(&format!("COPY ({query}) TO '{path}' OPTIONS (max_row_group_size {group_rows})"))
        .await;
    session.0.register_parquet("t", path, Default::default()).await.unwrap();
    (session, folder)
}

/// This filter passes all rows. With `pushdown_filters` it keeps the scan on the CPU.
const FOR_THE_STOCK_SCAN: &str = "WHERE to_hex(n) <> ''";

#[tokio::test(flavor = "multi_thread")]
async fn the_bound_prunes_row_groups() {
    let (session, _folder) =
        with_file("SELECT n, n / 3 AS a, 'name ' || (n % 7) AS s FROM range(20000) r(n)", 1000)
            .await;
    session.set("datafusion.execution.parquet.pushdown_filters", true);
    for (keys, filter) in ["a, s DESC, n", "a DESC, n"]
        .into_iter()
        .flat_map(|it| [(it, FOR_THE_STOCK_SCAN), (it, "")])
    {
        let sql = &format!("SELECT n FROM t {filter} ORDER BY {keys} LIMIT 10");
        let ran = session.run_on_gpu(sql).await;
        assert_same(&ran.ids(), &session.stock().run(sql).await.ids(), sql);
        let scanned = ran.metrics("output_rows").pop().unwrap();
        assert!(scanned <= 3000, "{sql} read {scanned} rows");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bound_is_exact_as_a_row_filter() {
    let columns =
        "n, nullif(n * 7 % 5, 2) AS a, nullif('s' || (n * 13 % 11), 's4') AS s, n % 3 * -0.0 AS f";
    let (session, _folder) = with_file(&format!("SELECT {columns} FROM range(600) r(n)"), 50).await;
    session.set("datafusion.execution.parquet.pushdown_filters", true);
    session.set("gpu.chunk_rows", 20);
    for a in ["NULLS FIRST", "NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"] {
        for (second, limit) in [("s", 5), ("s DESC", 140), ("f, s", 30), ("s NULLS FIRST", 530)] {
            let sql =
                format!("SELECT n FROM t {FOR_THE_STOCK_SCAN} ORDER BY a {a}, {second}, n DESC");
            let found = session.run_on_gpu(&format!("{sql} LIMIT {limit}")).await.ids();
            assert_same(&found, &session.stock().run(&sql).await.ids()[..limit], &sql);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn statistics_that_omit_nan_prune_nothing() {
    let values = "(1, '50'), (2, '60'), (3, '70'), (4, '1'), (5, 'NaN'), (6, '2'), (7, '80'), (8, '-NaN'), (9, '90')";
    let (session, _folder) =
        with_file(&format!("SELECT n, CAST(x AS DOUBLE) AS x FROM (VALUES {values}) v(n, x)"), 3)
            .await;
    assert_eq!(session.run_on_gpu("SELECT n FROM t ORDER BY x DESC LIMIT 1").await.ids(), [5]);
    assert_eq!(session.run_on_gpu("SELECT n FROM t ORDER BY x LIMIT 1").await.ids(), [8]);
}

/// Every row beats the bound, so all go up, and only shedding keeps the memory down.
#[tokio::test(flavor = "multi_thread")]
async fn memory_follows_k_and_never_exceeds_the_full_sort() {
    let session = Session::gpu();
    session.set("gpu.chunk_rows", 500);
    session.set("datafusion.execution.target_partitions", 1);
    let sql = "SELECT n FROM range(20000) r(n) ORDER BY n * 3 DESC";
    let full = session.run_on_gpu(sql).await;
    for (limit, most_of_full) in [(10, 0.1), (1000, 0.2), (9000, 1.0), (19_999, 1.0)] {
        let ran = session.run_on_gpu(&format!("{sql} LIMIT {limit}")).await;
        assert_same(&ran.ids(), &full.ids()[..limit], sql);
        let share =
            ran.metric("peak_device_memory") as f64 / full.metric("peak_device_memory") as f64;
        assert!(share <= most_of_full, "LIMIT {limit} took {share} of the full sort's memory");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_past_the_bound_stay_on_the_host() {
    let session = Session::gpu();
    let ran = session
        .run_on_gpu("SELECT n * 7919 % 100003 AS a FROM range(100003) r(n) ORDER BY a LIMIT 3")
        .await;
    assert_eq!(ran.ids(), [0, 1, 2]);
    assert!(ran.metric("bytes_uploaded") < 100_000 * 8 / 2);
}

/// Each branch is sorted without `k`, which is constant in it. Stock shares one bound between them.
#[tokio::test(flavor = "multi_thread")]
async fn one_partitions_bound_does_not_prune_another() {
    let (session, _folder) = with_file("SELECT n FROM range(5000) r(n)", 100).await;
    session.set("datafusion.execution.target_partitions", 2);
    let branches =
        "SELECT n, 0 AS k FROM t WHERE n >= 4000 UNION ALL SELECT n, 1 FROM t WHERE n < 4000";
    let sql = format!("SELECT * FROM ({branches}) ORDER BY k DESC, n DESC LIMIT 2");
    for _ in 0..5 {
        assert_eq!(session.run_on_gpu(&sql).await.ids(), [3999, 3998]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_key_type_makes_a_bound_or_none() {
    let mut random = Random::new(1);
    for data_type in [flat_types(), encoded_and_nested_types()].concat() {
        let session = Session::gpu();
        session.set("gpu.chunk_rows", 20);
        session.register("t", vec![vec![random.table(&[data_type], 100)]]);
        let sql = format!("SELECT id FROM t ORDER BY c0 {}, id", random.direction());
        let found = session.run_on_gpu(&format!("{sql} LIMIT 9")).await.ids();
        assert_same(&found, &session.stock().run(&sql).await.ids()[..9], &sql);
    }
}
