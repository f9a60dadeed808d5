//! The SQL tests, through three workers.

use async_trait::async_trait;
use datafusion::error::DataFusionError;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use super::*;
use crate::groups::random_groups;
use crate::slt::output_of;
use crate::support::random::Random;
use crate::windows::{numbers, random_window};

/// Keeps its tables in memory, and asks the workers about them.
struct OnWorkers(Session, Cluster);

#[async_trait]
impl AsyncDB for OnWorkers {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        if !sql.starts_with("SELECT") {
            return self.0.try_run(sql).await.map(|_| DBOutput::StatementComplete(0));
        }
        let spread = Spread::new(&self.0, self.1.clone()).await;
        // The last merge is DataFusion's, which overflows small dictionaries in larger batches.
        spread.coordinator.set("datafusion.execution.batch_size", 3);
        let ran = spread.coordinator.try_run(sql).await?;
        let is_on_workers = !ran.ran_on_gpus("TaskExec").is_empty();
        assert_eq!(is_on_workers, !sql.contains("huge_limit"), "{sql}\n{}", ran.text());
        Ok(output_of(&ran))
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cases_from_the_field() {
    let workers = start([1; 3]);
    for file in ["order_by", "windows", "groups"] {
        let connect = || async {
            Ok(OnWorkers(Session::with(&[("gpu.placement", "never")]), cluster_of(&workers)))
        };
        let outcome =
            Runner::new(connect).run_file_async(format!("sql_tests/cases/{file}.slt")).await;
        outcome.unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn random_windows_and_groups() {
    let (workers, mut random) = (start([1; 3]), Random::new(1));
    for _ in 0..8 {
        let rows = random.pick(&[30, 300, 900]);
        let spread = Spread::new(&numbers(&mut random, rows, &[]).0, cluster_of(&workers)).await;
        let ran = spread.check(&random_window(&mut random)).await;
        assert!(!ran.ran_on_gpus("GpuWindowExec").is_empty(), "{}", ran.text());

        let sql = random_groups(&mut random);
        let ran = spread.check_spread(&sql).await;
        let is_on_workers = !ran.ran_on_gpus("GpuGroupSortExec").is_empty();
        assert_eq!(is_on_workers, sql.contains("GROUP BY"), "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_have_the_added_aggregates() {
    let (workers, (session, _)) = (start([1, 0]), numbers(&mut Random::new(4), 400, &[]));
    let spread = Spread::new(&session, cluster_of(&workers)).await;
    let sql =
        "SELECT p, mode(k), percentile_disc(0.3) WITHIN GROUP (ORDER BY n DESC), max_by(n, k),
               arg_min(k, n) FILTER (WHERE id > 9) FROM t GROUP BY p ORDER BY p";
    let expected = session.cpu().run(sql).await.rows();
    for placement in ["never", "always"] {
        spread.coordinator.set("gpu.placement", placement);
        let ran = spread.coordinator.run(sql).await;
        assert!(ran.text().contains("TaskExec"), "{}", ran.text());
        assert_eq!(ran.ran_on_gpus("GpuGroupSortExec").is_empty(), placement == "never");
        assert_eq!(ran.rows(), expected);
    }
}

/// What DataFusion's serialization drops. With the opposite order below it, a window is reversed.
const LOSSY: [&str; 4] = [
    "sum(n) FILTER (WHERE k > 0) OVER up, count(*) FILTER (WHERE n > k) OVER up",
    "lag(n) IGNORE NULLS OVER up, lead(n, 2) IGNORE NULLS OVER up, last_value(n) IGNORE NULLS OVER up",
    "lag(n) OVER up, lag(n, 2) OVER down, nth_value(n, 2) OVER down, first_value(n) OVER down",
    "lead(n) OVER down, lead(k) IGNORE NULLS OVER up, max(n) FILTER (WHERE k < 3) OVER up",
];

/// These have no GPU version.
const LOSSY_ON_CPU: &str = "array_agg(n) FILTER (WHERE k > 0) OVER up, \
    count(DISTINCT n) FILTER (WHERE k > 0) OVER up, sum(n) FILTER (WHERE false) OVER up";

#[tokio::test(flavor = "multi_thread")]
async fn filters_ignored_nulls_and_reversed_windows_with_and_without_a_gpu() {
    let workers = start([1, 0, 0]);
    let spread = Spread::new(&numbers(&mut Random::new(3), 400, &[]).0, cluster_of(&workers)).await;
    let query = |functions| {
        format!(
            "SELECT id, {functions} FROM t WINDOW up AS (PARTITION BY p ORDER BY id), \
             down AS (PARTITION BY p ORDER BY id DESC) ORDER BY id"
        )
    };
    for (placement, with_gpu) in [("always", 1), ("never", 0)] {
        spread.coordinator.set("gpu.placement", placement);
        for functions in LOSSY {
            let ran = spread.check(&query(functions)).await;
            let on_cpu = ran
                .workers_with("CorrectedBoundedWindowAggExec", |it| it.metric("output_rows") > 0);
            assert_eq!(ran.ran_on_gpus("GpuWindowExec"), addresses(&workers[..with_gpu]));
            assert_eq!(on_cpu, addresses(&workers[with_gpu..]), "{}", ran.text());
        }
        spread.check_spread(&query(LOSSY_ON_CPU)).await;
    }
}

/// Each has a sort, window or GROUP BY next to an operator that counts on partitions or their order.
const AROUND: [&str; 15] = [
    "SELECT id, s FROM t ORDER BY s DESC, id LIMIT 7 OFFSET 3",
    "SELECT k, count(*), max(s) FROM t WHERE id % 3 > 0 GROUP BY k ORDER BY k",
    "SELECT count(DISTINCT k), min(s) FROM t WHERE id > 5",
    "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k % 9 ORDER BY id) r FROM t) WHERE r <= 2 ORDER BY id",
    "SELECT id, sum(id) OVER (PARTITION BY k), rank() OVER (PARTITION BY s ORDER BY id) FROM t ORDER BY id",
    "SELECT k, rank() OVER (ORDER BY median(id), k) FROM t GROUP BY k ORDER BY k",
    "SELECT a.id, a.r, b.id FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY id) r FROM t) a JOIN t b USING (k) ORDER BY 1, 3",
    "SELECT a.id, rank() OVER (PARTITION BY a.k ORDER BY b.id) r FROM t a LEFT JOIN t b ON a.k = b.k AND b.id < 700 ORDER BY 1, 2",
    "SELECT id, rank() OVER (PARTITION BY k ORDER BY id) r FROM t UNION ALL SELECT id, 0 FROM t ORDER BY 1, 2",
    "SELECT id, name FROM t JOIN (VALUES (7, 'a'), (11, 'b')) v(key, name) ON k = key ORDER BY id",
    "SELECT id, lag(id) OVER (ORDER BY id) FROM (SELECT id FROM t ORDER BY k, id LIMIT 20) ORDER BY id",
    "SELECT id, array_sort([k, id, 500]) FROM t ORDER BY id",
    "SELECT DISTINCT ON (k) k, id FROM t ORDER BY k, id DESC",
    "SELECT k % 3, count(DISTINCT s), sum(DISTINCT k) FILTER (WHERE id > 9) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT count(DISTINCT s), count(DISTINCT k) FROM t",
];

#[tokio::test(flavor = "multi_thread")]
async fn joins_unions_limits_and_tables_in_memory() {
    let workers = start([1, 0, 1]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    let rounds: [&[_]; 3] = [
        &[("gpu.placement", "always")],
        &[
            ("datafusion.optimizer.hash_join_single_partition_threshold", "0"),
            ("datafusion.optimizer.hash_join_single_partition_threshold_rows", "0"),
            ("datafusion.optimizer.enable_window_topn", "true"),
            ("datafusion.execution.parquet.pushdown_filters", "true"),
            ("cluster.compression", "lz4"),
        ],
        &[("gpu.placement", "auto"), ("datafusion.optimizer.prefer_hash_join", "false")],
    ];
    for options in rounds {
        options.iter().for_each(|(key, value)| spread.coordinator.set(key, value));
        for sql in AROUND {
            spread.check_spread(sql).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_sorted_file_is_spread_too() {
    let workers = start([1; 3]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    let file = format!("{}sorted.parquet", spread.folder.path());
    let rows = "SELECT * FROM t ORDER BY id";
    let copy = format!("COPY ({rows}) TO '{file}' OPTIONS (max_row_group_size 100)");
    assert_eq!(spread.coordinator.run(&copy).await.ran_on_gpus("GpuSortExec"), addresses(&workers));
    spread.coordinator.register_files(&file).await;

    let scans = spread
        .check(rows)
        .await
        .workers_with("DataSourceExec", |scan| scan.metric("output_rows") > 0);
    assert_eq!(scans, addresses(&workers));
    assert_eq!(spread.check(RANKS).await.ran_on_gpus("GpuWindowExec"), addresses(&workers));
    // This one would count on the order of a shuffle's rows.
    let ran = spread.check("SELECT id, count(*) FROM t GROUP BY id ORDER BY id").await;
    assert!(!ran.text().contains("ClusterExec"), "{}", ran.text());
}

const SUBQUERY: &str = "SELECT id FROM t WHERE k > (SELECT avg(k) FROM t) ORDER BY id LIMIT 5";

#[tokio::test(flavor = "multi_thread")]
async fn workers_keep_the_time_zone_of_the_query() {
    let workers = start([0, 0]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    for session in [&spread.coordinator, &spread.oracle] {
        session.run("SET datafusion.execution.time_zone = '+09:00'").await;
    }
    spread.check_spread("SELECT max(to_timestamp(id)::text) FROM t").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_sent_stays_on_the_coordinator() {
    let workers = start([0, 0]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "auto");
    for sql in [
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r, (SELECT max(k % 5) m FROM t) WHERE n < m) SELECT n FROM r ORDER BY n",
        SUBQUERY,
        "SELECT arrow_cast([id, k], 'LargeList(Int64)'), id FROM t ORDER BY id",
        "SELECT struct(arrow_cast([id, k], 'LargeList(Int64)')), id FROM t ORDER BY id",
        "SELECT id FROM t ORDER BY id LIMIT 4294967297",
        "SELECT a.id FROM (SELECT id FROM t ORDER BY id OFFSET 4294967297) a JOIN t ON a.id = t.k",
    ] {
        assert!(!spread.check(sql).await.text().contains("ClusterExec"), "{sql}");
    }

    let as_join = "datafusion.optimizer.enable_physical_uncorrelated_scalar_subquery";
    spread.coordinator.set(as_join, false);
    spread.check_spread(SUBQUERY).await;

    let folder = spread.folder.path();
    for (name, ending, format, options, is_sent) in [
        ("plain", "csv", "CSV", "", true),
        ("zipped", "csv.gz", "CSV", "OPTIONS (compression gzip)", false),
        ("objects", "json", "JSON", "", false),
    ] {
        for half in 0..2 {
            let rows = format!("SELECT id, k FROM t WHERE id % 2 = {half}");
            let file = format!("'{folder}{name}/{half}.{ending}' STORED AS {format} {options}");
            spread.coordinator.run(&format!("COPY ({rows}) TO {file}")).await;
        }
        let files = format!("STORED AS {format} LOCATION '{folder}{name}/' {options}");
        spread.coordinator.run(&format!("CREATE EXTERNAL TABLE {name} {files}")).await;
        let ran = spread.coordinator.run(&format!("SELECT id FROM {name} ORDER BY id")).await;
        assert_eq!(ran.ids(), (0..2000).collect::<Vec<_>>());
        assert_eq!(ran.text().contains("TaskExec"), is_sent, "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn corrected_subqueries_and_simplifications() {
    let workers = start([1; 2]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    for condition in [
        "TRY_CAST(k AS TINYINT) > 100",
        "date_trunc('millisecond', to_timestamp_nanos(-k)) < to_timestamp_nanos(0)",
        "k % 2 <> 0 AND id / (k % 2) > 900",
        "k % 2 = 0 OR id / (k % 2) > 900",
        "greatest(arrow_cast(nullif(k % 2, 0), 'Dictionary(Int8, Int64)'), arrow_cast(nullif(id % 3, 0), 'Dictionary(Int8, Int64)')) IS NULL",
        "id < 3 OR s NOT IN (SELECT s FROM t WHERE id < 20)",
        "0 IN (SELECT count(*) FROM t AS u WHERE u.s = t.s AND u.id < 100)",
    ] {
        spread.check_spread(&format!("SELECT id FROM t WHERE {condition} ORDER BY id")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_have_the_corrected_aggregates_and_scans() {
    let workers = start([0, 0]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "never");
    let zeros = "(k % 2 - 0.5) * (id % 3)";
    for sql in [
        format!("SELECT k % 5, count(DISTINCT {zeros}), sum(id) FROM t GROUP BY 1 ORDER BY 1"),
        format!("SELECT count(DISTINCT {zeros}), count(*) FROM t"),
        format!("SELECT regr_count(DISTINCT {zeros}, k % 3), regr_count(DISTINCT k, k) FROM t"),
        format!("SELECT count(*) FROM t GROUP BY {zeros}, [{zeros}] ORDER BY 1"),
    ] {
        spread.check_spread(&sql).await;
    }
    let overflow = spread.coordinator.error("SELECT sum(9223372036854770000 + id) FROM t").await;
    assert!(overflow.contains("does not fit Int64"), "{overflow}");

    crate::corrections::parquet::write_misleading_files(spread.folder.0.path());
    for (file, condition, id) in [("uncounted", "x IS NULL", 5), ("nan_bounds", "x > 7", 4)] {
        spread.coordinator.register_files(&format!("{}{file}.parquet", spread.folder.path())).await;
        let sql = format!("SELECT id FROM t WHERE {condition} ORDER BY id");
        let ran = spread.coordinator.run(&sql).await;
        assert!(ran.ids() == [id] && ran.text().contains("TaskExec"), "{}", ran.text());
    }
}
