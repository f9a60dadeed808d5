//! Sorts by range.

use datafusion::arrow::datatypes::DataType;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use super::*;
use crate::support::ledger::KEY_SHAPES;
use crate::support::random::{Random, types};

impl Ran {
    /// The rows that each range's GPU sorted, without the CPU's help.
    fn rows_of_ranges(&self) -> Vec<usize> {
        let sorts = self.nodes("GpuSortExec").into_iter();
        let sorts = sorts.filter(|sort| !sort.nodes("RangeExec").is_empty());
        sorts.filter(Ran::used_the_gpu).map(|sort| sort.metrics("output_rows")[0]).collect()
    }

    /// The rows that the coordinator merged.
    fn rows_merged(&self) -> usize {
        let merges = self.nodes("ConcatExec")[0].nodes("SortPreservingMergeExec");
        merges[0].metrics("output_rows").first().copied().unwrap_or(0)
    }

    #[track_caller]
    fn assert_even_ranges(&self, workers: usize) {
        let rows: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        let ranges = self.rows_of_ranges();
        let is_even = |range: &usize| (range * workers).abs_diff(rows) <= rows / 20 + workers;
        let is_spread = ranges.len() == workers && ranges.iter().all(is_even);
        assert!(is_spread && self.rows_merged() == 0, "{ranges:?}\n{}", self.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn equal_and_skewed_keys_are_spread_evenly() {
    let workers = start([1; 3]);
    for key in KEY_SHAPES {
        let spread = Spread::new(&ledger(6000, 2, 20, key), cluster_of(&workers)).await;
        spread.coordinator.set("datafusion.execution.batch_size", 300);
        // The condition leaves some workers far more rows than others.
        for rows in ["t", "t WHERE id < 1100 OR id % 40 = 0"] {
            let ran = spread.coordinator.run(&format!("SELECT id, k FROM {rows} ORDER BY k")).await;
            ran.assert_even_ranges(3);
            assert_eq!(ran.workers_with("RangeExec", |_| true), addresses(&workers));
            assert_eq!(ran.ran_on_gpus("GpuParquetExec"), addresses(&workers));

            let mut ids = ran.ids();
            assert!(ids.is_sorted_by_key(|id| key(*id)));
            ids.sort_unstable();
            let expected = spread.oracle.run(&format!("SELECT id FROM {rows} ORDER BY id")).await;
            assert_same(&ids, &expected.ids(), rows);
        }
    }
}

/// Parquet holds these as they are. Each of the others is cast from one of them.
const STORED: [&str; 21] = [
    "Boolean",
    "Int8",
    "Int32",
    "UInt64",
    "Float16",
    "Float32",
    "Float64",
    "Decimal128(38, 10)",
    "Decimal256(76, 5)",
    "Date32",
    "Time64(ns)",
    "Timestamp(ns, \"+02:00\")",
    "Duration(ns)",
    "Utf8",
    "Utf8View",
    "LargeBinary",
    "FixedSizeBinary(3)",
    "Dictionary(Int32, Utf8)",
    "List(Int32)",
    "FixedSizeList(2 x Float32)",
    "Struct(\"a\": Int8, \"b\": List(Utf8View))",
];

const COMPUTED: [&str; 7] = [
    "arrow_cast(c1 % 50, 'Dictionary(Int8, Int8)')",
    "arrow_cast(c13, 'RunEndEncoded(\"run_ends\": non-null Int32, \"values\": Utf8)')",
    "arrow_cast(c2, 'Interval(YearMonth)')",
    "arrow_cast(c18, 'ListView(Int32)')",
    "map(['a'], [c1])",
    "[c6, NULL, -c6]",
    "CASE id % 6 WHEN 0 THEN 0.0 WHEN 1 THEN -0.0 WHEN 2 THEN 'NaN'::double WHEN 3 THEN -('NaN'::double) \
     WHEN 4 THEN '-inf'::double END",
];

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_key_in_every_direction() {
    let (workers, mut random, local) = (start([1; 3]), Random::new(5), Session::gpu());
    let types: Vec<DataType> = types(&STORED);
    let table = random.table(&types, 1500);
    local.register("t", vec![vec![table.slice(0, 900)], vec![table.slice(900, 600)]]);
    let spread = Spread::new(&local, cluster_of(&workers)).await;
    let stored = (0..types.len()).map(|column| format!("c{column}"));
    let keys: Vec<_> = stored.chain(COMPUTED.map(String::from)).collect();
    for key in &keys {
        let (second, first_way, second_way) =
            (random.pick(&keys), random.direction(), random.direction());
        let order = format!("a {first_way}, b {second_way}, id");
        let sql = format!("SELECT id, {key} AS a, {second} AS b FROM t ORDER BY {order}");
        spread.check(&sql).await.assert_even_ranges(3);
    }
    let zeros = COMPUTED[COMPUTED.len() - 1];
    for way in ["ASC NULLS FIRST", "ASC NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"] {
        let sql = format!("SELECT * FROM t ORDER BY {zeros} {way}, id % 7, id");
        spread.check(&sql).await.assert_even_ranges(3);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn few_rows_are_merged_and_a_top_k_has_no_ranges() {
    let workers = start([1, 0, 1]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    let first = |rows| format!("SELECT * FROM t WHERE id < {rows} ORDER BY s DESC, id");
    for (most, rows, merged) in [(0, 0, 0), (0, 1, 0), (0, 2, 0), (700, 700, 700), (700, 701, 0)] {
        spread.coordinator.set("cluster.merge_rows", most);
        let ran = spread.check(&first(rows)).await;
        let in_ranges = ran.nodes("RangeExec").iter().map(|it| it.metric("output_rows")).sum();
        assert_eq!((ran.rows_merged(), in_ranges), (merged, rows - merged), "{}", ran.text());
    }
    let ran = spread.check_spread(&format!("{} LIMIT 1500", first(2000))).await;
    assert!(ran.nodes("ConcatExec").is_empty(), "{}", ran.text());

    // Each sort has stages of its own, and the operators above count on its order.
    let joined = "(SELECT array_agg(id) FROM (SELECT id FROM t ORDER BY k, id OFFSET 5)), \
                  (SELECT array_agg(s) FROM (SELECT s FROM t ORDER BY s OFFSET 9))";
    spread.coordinator.set("datafusion.optimizer.enable_round_robin_repartition", false);
    spread.oracle.set("datafusion.execution.target_partitions", 1);
    let ran = spread.check(&format!("SELECT * FROM {joined}")).await;
    assert_eq!(ran.nodes("ConcatExec").len(), 2, "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_beyond_a_workers_memory_wait_on_disk() {
    let workers = [(); 2].map(|()| Process::start(1, &["--memory-limit=4M"]));
    let spread = Spread::new(&ledger(9000, 2, 900, scattered), cluster_of(&workers)).await;
    spread.coordinator.set("datafusion.execution.batch_size", 200);
    let ran = spread.check("SELECT * FROM t ORDER BY k DESC, id").await;
    ran.assert_even_ranges(2);
    let spilled = ran.workers_with("RunExec", |run| run.metrics("spilled_rows")[0] > 0);
    assert_eq!(spilled, addresses(&workers));
}

/// Each range is larger than the buffers of its connection, so the later ones have to wait.
#[tokio::test(flavor = "multi_thread")]
async fn a_later_range_waits_in_bounded_memory() {
    let workers = start([0, 0]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "never");
    spread.coordinator.set("datafusion.execution.batch_size", 20);
    let sql = "SELECT id, repeat('x', 130000 + id % 2) FROM t ORDER BY id DESC";
    let (plan, context) =
        (spread.coordinator.plan(sql).await.unwrap(), spread.coordinator.0.task_ctx());
    let pool = Arc::clone(context.memory_pool());
    let mut rows = execute_stream(plan.clone(), context).unwrap();
    let (mut ids, mut most_reserved) = (Vec::new(), 0);
    while let Some(batch) = rows.try_next().await.unwrap() {
        if ids.is_empty() {
            crate::support::files::until(|| pool.reserved() > 120 << 20).await;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
        most_reserved = most_reserved.max(pool.reserved());
        ids.extend(Ran { plan: plan.clone(), batches: vec![batch] }.ids());
    }
    assert_same(&ids, &Vec::from_iter((0..2000).rev()), sql);
    assert!(most_reserved < 140 << 20, "{most_reserved}");
    assert_eq!(Ran { plan, batches: Vec::new() }.workers_with("RangeExec", |_| true).len(), 2);
}
