//! Where a region of GPU operators begins, branches and ends.

use crate::support::emulator::alone;
use crate::support::files::{Folder, encode, row_groups_of};
use crate::support::ledger::{KEY_SHAPES, ledger, ledger_table, scattered};
use crate::support::{Ran, Session, agrees_with_stock, assert_same};

/// The names of the operators, from the top down.
fn operators(ran: &Ran) -> Vec<String> {
    let name = |line: &str| line.trim().split(':').next().unwrap().to_string();
    ran.text().lines().map(name).collect()
}

/// A session with the Parquet tables `a` and `b`, and the table `t` in memory.
async fn with_files(folder: &Folder) -> Session {
    let session = ledger(700, 2, 30, scattered);
    for (name, rows, key) in [("a", 3000, KEY_SHAPES[0]), ("b", 1100, KEY_SHAPES[3])] {
        let bytes = encode(&ledger_table(rows, 40, key), row_groups_of(500));
        let path = folder.write(&format!("{name}.parquet"), &bytes);
        session.0.register_parquet(name, path.to_str().unwrap(), Default::default()).await.unwrap();
    }
    session
}

const EVENTS: &str =
    "(SELECT k, id, 'first' AS what FROM a UNION ALL SELECT k, id, 'a much longer tag' FROM b)";

#[tokio::test]
async fn a_sort_takes_a_union_of_scans_on_the_device() {
    let folder = Folder::new();
    let session = with_files(&folder).await;
    let ran =
        agrees_with_stock(&session, &format!("SELECT * FROM {EVENTS} ORDER BY k, id, what")).await;
    let branch = ["GpuProjectionExec", "GpuParquetExec"];
    assert_eq!(operators(&ran), [&["GpuSortExec", "GpuUnionExec"][..], &branch, &branch].concat());
    assert_eq!(ran.decoded_columns(), (4, 0));
    assert!(ran.metrics("bytes_uploaded")[0] < 1000, "the sort got rows from the host");
}

#[tokio::test]
async fn every_sink_takes_a_union() {
    let folder = Folder::new();
    let session = with_files(&folder).await;
    let mixed = "(SELECT * FROM a WHERE k > 100 UNION ALL SELECT * FROM t \
                  UNION ALL SELECT id, NULL, 'none' FROM b UNION ALL SELECT * FROM b WHERE false)";
    for sql in [
        format!("SELECT * FROM {mixed} ORDER BY k DESC, s, id"),
        format!("SELECT * FROM {mixed} ORDER BY k NULLS FIRST, s, id LIMIT 1200"),
        format!("SELECT *, rank() OVER (PARTITION BY s ORDER BY id) FROM {mixed} ORDER BY 1, 2, 3"),
        format!("SELECT what, median(k), max(id) FROM {EVENTS} GROUP BY what ORDER BY what"),
        "SELECT * FROM ((SELECT * FROM a ORDER BY k, id LIMIT 9) UNION ALL (SELECT * FROM b ORDER BY id)) ORDER BY s, id, k".to_string(),
    ] {
        let ran = session.check(&sql).await;
        assert!(ran.metric("gpu_columns") > 0 && ran.metric("cpu_fallbacks") == 0, "{}", ran.text());
    }
}

#[test]
fn a_union_spills_like_any_input() {
    alone("regions::a_union_spills_like_any_input", async {
        let folder = Folder::new();
        let session = with_files(&folder).await;
        session.set("gpu.memory_limit", "1M");
        let all = ["SELECT * FROM a"; 4].join(" UNION ALL ");
        let ran = session.check(&format!("SELECT * FROM ({all}) ORDER BY k, id")).await;
        assert!(ran.metric("runs") > 1 && ran.metrics("cpu_fallbacks")[0] == 0, "{}", ran.text());
    });
}

const JUMPS: &str = "SELECT id, s FROM (SELECT *, lag(k) OVER (ORDER BY s, id) AS before FROM t) WHERE k > before + 900";

#[tokio::test]
async fn a_filter_ends_a_region_and_only_its_rows_come_down() {
    let session = ledger(4000, 2, 40, scattered);
    session.set("datafusion.optimizer.enable_round_robin_repartition", true);
    session.set("datafusion.execution.batch_size", 100);
    let (ran, expected) = (session.run_on_gpu(JUMPS).await, session.stock().run(JUMPS).await);
    let [mut rows, mut expected] = [&ran, &expected].map(Ran::rows);
    rows.sort();
    expected.sort();
    assert_same(&rows, &expected, JUMPS);
    assert!(operators(&ran).contains(&"GpuFilterExec".to_string()), "{}", ran.text());
    assert!(!rows.is_empty() && 10 * ran.metric("bytes_downloaded") < ran.metric("bytes_uploaded"));

    for around in
        ["{} ORDER BY s, id", "SELECT count(*), max(s) FROM ({})", "{} ORDER BY id LIMIT 3"]
    {
        let ran = agrees_with_stock(&session, &around.replace("{}", JUMPS)).await;
        assert!(operators(&ran).contains(&"GpuFilterExec".to_string()), "{}", ran.text());
    }
}

/// Planning would not end if each level looked at its input twice.
#[tokio::test]
async fn nested_filters_with_limits_are_planned_once_each() {
    let session = Session::gpu();
    session.set("datafusion.execution.target_partitions", 1);
    session.set("datafusion.sql_parser.recursion_limit", 200);
    session.run("CREATE TABLE l0 AS SELECT value AS n FROM range(1000)").await;
    let level = |at: usize| {
        format!("l{at} AS (SELECT n FROM l{} WHERE n <> {at} LIMIT {})", at - 1, 900 - 2 * at)
    };
    let levels = Vec::from_iter((1..=26).map(level)).join(", ");
    let ran = session.run_on_gpu(&format!("WITH {levels} SELECT n FROM l26 ORDER BY -n")).await;
    assert_eq!(ran.ids(), Vec::from_iter((27..=873).rev().chain([0])));
}

#[tokio::test]
async fn a_computation_that_narrows_the_rows_ends_a_region() {
    let session = ledger(4000, 2, 40, scattered);
    let change = "k - coalesce(lag(k) OVER (ORDER BY s, id), 0)";
    let sql = format!("SELECT {change} FROM t");
    let ran = session.run_on_gpu(&sql).await;
    let [mut rows, mut expected] = [&ran, &session.stock().run(&sql).await].map(Ran::rows);
    rows.sort();
    expected.sort();
    assert_same(&rows, &expected, &sql);
    assert!(!operators(&ran).contains(&"ProjectionExec".to_string()), "{}", ran.text());
    assert!(ran.metric("bytes_downloaded") < 4000 * 12, "{}", ran.text());
}

#[tokio::test]
async fn a_projection_that_adds_columns_begins_a_region() {
    let session = ledger(4000, 2, 40, scattered);
    let sql = "SELECT id, k, id * 3 AS a, id - k AS b, k * k AS c FROM t ORDER BY b, id";
    let ran = agrees_with_stock(&session, sql).await;
    assert_eq!(operators(&ran), ["GpuSortExec", "GpuProjectionExec", "DataSourceExec"]);
    assert_eq!(ran.metric("rows_evaluated_on_gpu"), 4000);
    assert!((4000 * 16..4000 * 24).contains(&ran.metric("bytes_uploaded")));
}

#[tokio::test]
async fn what_ends_a_region_says_why() {
    let folder = Folder::new();
    let session = with_files(&folder).await;
    for (sql, reason) in [
        ("SELECT unnest([k, id]) FROM a ORDER BY 1", "has no UnnestExec"),
        (
            "SELECT id FROM t WHERE reverse(s) LIKE '%7%' ORDER BY 1",
            "cannot evaluate this FilterExec",
        ),
    ] {
        let text = agrees_with_stock(&session, sql).await.text();
        assert!(text.contains(&format!("OnCpuExec: feeds the GPU, which {reason}")), "{text}");
    }
}

#[tokio::test]
async fn a_filter_with_a_limit_and_a_cast_of_a_literal_stay_on_the_device() {
    let folder = Folder::new();
    let session = with_files(&folder).await;
    for sql in [
        "SELECT * FROM (SELECT k, id, max(s) OVER (PARTITION BY k ORDER BY id) AS m FROM a) WHERE m > '5' ORDER BY 1, 2 LIMIT 9",
        "SELECT sum(x), max(s) FROM (SELECT 0::DECIMAL(7, 2) AS x, s FROM a UNION ALL SELECT nullif(k, 5)::DECIMAL(7, 2), s FROM b)",
    ] {
        let ran = agrees_with_stock(&session, sql).await;
        let is_on_the_cpu = |name: &String| name == "FilterExec" || name == "OnCpuExec";
        assert!(
            !operators(&ran).iter().any(is_on_the_cpu) && ran.metric("cpu_columns") == 0,
            "{}",
            ran.text()
        );
    }
}
