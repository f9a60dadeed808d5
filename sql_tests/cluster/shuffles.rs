//! Stages that only scan, and the partitioning of a shuffle, on the workers' GPUs.

use sortie::Worker;

use super::*;
use crate::support::emulator::{self, OUT_OF_MEMORY, isolated};
use crate::support::random::{Random, types};

impl Ran {
    /// The workers whose GPUs partitioned all the rows of one of their shuffles.
    fn partitioned_on_gpus(&self) -> BTreeSet<String> {
        self.workers_with("ShuffleExec", |it| {
            it.metrics("rows_partitioned_on_gpu")[0] > 0
                && it.metric("rows_partitioned_on_cpu") == 0
        })
    }

    fn partitioned_on_cpus(&self) -> BTreeSet<String> {
        self.workers_with("ShuffleExec", |it| it.metrics("rows_partitioned_on_cpu")[0] > 0)
    }
}

const FILTERED: &str = "SELECT id, id + k AS n, s FROM t WHERE k % 3 = 1";

/// Runs a query whose rows have no order.
async fn check_unordered(spread: &Spread, sql: &str) -> Ran {
    let ran = spread.coordinator.run(sql).await;
    let [mut found, mut expected] = [ran.rows(), spread.oracle.run(sql).await.rows()];
    [&mut found, &mut expected].into_iter().for_each(|rows| rows.sort_unstable());
    assert_same(&found, &expected, &ran.text());
    ran
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stage_that_only_scans_uses_the_gpu() {
    let workers = start([1, 0, 1]);
    let (spread, with_gpus) =
        (Spread::ledger(cluster_of(&workers)).await, addresses([&workers[0], &workers[2]]));
    let ran = check_unordered(&spread, FILTERED).await;
    for operator in ["GpuParquetExec", "GpuProjectionExec"] {
        assert_eq!(ran.ran_on_gpus(operator), with_gpus, "{}", ran.text());
    }
    let ran = check_unordered(&spread, "SELECT id FROM t UNION ALL SELECT k FROM t").await;
    assert_eq!(ran.ran_on_gpus("GpuUnionExec"), with_gpus, "{}", ran.text());
    let ran = spread.coordinator.run(&format!("{FILTERED} LIMIT 7")).await;
    assert_eq!(ran.rows().len(), 7, "{}", ran.text());

    spread.coordinator.set("gpu.placement", "never");
    assert!(!check_unordered(&spread, FILTERED).await.text().contains("Gpu"));
}

#[tokio::test(flavor = "multi_thread")]
async fn under_auto_a_scan_uses_the_gpu_where_that_pays() {
    let folder = Folder::new();
    let workers = start_with_one_slow_cpu(&folder, "/units/stock_decoded_value");
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "auto");

    let ran = check_unordered(&spread, FILTERED).await;
    assert_eq!(ran.ran_on_gpus("GpuParquetExec"), addresses(&workers[..1]), "{}", ran.text());
    let gains_nothing = |note: &Ran| note.text().contains("the GPU would gain nothing");
    assert_eq!(ran.workers_with("OnCpuExec", gains_nothing), addresses(&workers[1..]));

    let ran = spread.check(RANKS).await;
    assert_eq!(ran.partitioned_on_gpus(), addresses(&workers[..1]), "{}", ran.text());
    assert_eq!(ran.partitioned_on_cpus(), addresses(&workers[1..]), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn scans_joins_and_states_are_partitioned_on_the_device() {
    let workers = start([1; 3]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    // A batch from the device comes down as several.
    spread.coordinator.set("datafusion.execution.batch_size", 50);
    for sql in [
        RANKS,
        "SELECT id, rank() OVER (PARTITION BY k % 40, s ORDER BY id) FROM t WHERE id % 5 > 0 ORDER BY id",
        "SELECT id, rank() OVER (ORDER BY k) FROM t ORDER BY id",
        "SELECT k, sum(id), avg(id), max(s) FROM t GROUP BY k ORDER BY k",
        "SELECT a.id, rank() OVER (PARTITION BY b.s ORDER BY a.id) FROM t a JOIN t b ON a.id = b.id ORDER BY 1",
    ] {
        let ran = spread.check(sql).await;
        assert_eq!(ran.partitioned_on_gpus(), addresses(&workers), "{}", ran.text());
        assert_eq!(ran.partitioned_on_cpus(), addresses([]), "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn equal_keys_meet_whichever_processor_has_hashed_them() {
    let flat = [
        "Boolean",
        "Int8",
        "UInt64",
        "Float32",
        "Float64",
        "Decimal128(38, 2)",
        "Decimal256(76, 5)",
        "Timestamp(ns)",
        "Utf8",
        "BinaryView",
        "FixedSizeBinary(3)",
        "Dictionary(Int32, Utf8)",
    ];
    let (workers, local) = (start([1, 0, 1]), Session::gpu());
    let table = Random::new(8).table(&types(&[&flat[..], &["List(Int32)"]].concat()), 150);
    // Every worker has each key.
    local.register("t", vec![vec![table; 6]]);
    let spread = Spread::new(&local, cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    let counts =
        |keys: &str| format!("SELECT id, count(*) OVER (PARTITION BY {keys}) FROM t ORDER BY id");

    let single = (0..flat.len()).map(|column| format!("c{column}"));
    for keys in single.chain(["c8, c1, c0, c5".to_string(), "id % 7, c11".to_string()]) {
        let ran = spread.check(&counts(&keys)).await;
        let with_gpus = addresses([&workers[0], &workers[2]]);
        assert_eq!(ran.partitioned_on_gpus(), with_gpus, "{}", ran.text());
        assert_eq!(ran.partitioned_on_cpus(), addresses(&workers[1..2]), "{}", ran.text());
    }
    let ran = spread.check(&counts("c12, c1")).await;
    assert_eq!(ran.partitioned_on_cpus(), addresses(&workers), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_find_no_room_on_the_device_go_to_the_same_partitions() {
    let workers = [&["--set=gpu.memory_limit=4K"][..], &[], &[]].map(|own| Process::start(1, own));
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    let ran = spread.check(RANKS).await;
    assert_eq!(ran.partitioned_on_cpus(), addresses(&workers[..1]), "{}", ran.text());
    assert_eq!(ran.partitioned_on_gpus(), addresses(&workers[1..]), "{}", ran.text());
}

#[test]
fn a_failed_allocation_loses_no_row_of_a_shuffle() {
    isolated("cluster::shuffles::a_failed_allocation_loses_no_row_of_a_shuffle", &[], async {
        const ALLOCATE: &str = "cuMemAllocFromPoolAsync";
        let workers =
            [(); 2].map(|()| Worker::start("127.0.0.1:0", None, Session::gpu().0.state()).unwrap());
        let cluster = Cluster::new(workers.iter().map(|it| it.address().to_string()), None);
        let spread = Spread::new(&ledger(1000, 2, 20, scattered), cluster.unwrap()).await;
        spread.coordinator.set("gpu.placement", "always");
        // Only the scan and the shuffle use the device, which has no version of this window.
        let sql = "SELECT id, cardinality(array_agg(id) OVER (PARTITION BY k % 50)) FROM t";
        let before = emulator::calls(ALLOCATE);
        check_unordered(&spread, sql).await;
        let (allocations, mut left_to_the_host) = (emulator::calls(ALLOCATE) - before, 0);
        for nth in (1..=allocations).step_by(allocations.div_ceil(25)) {
            emulator::inject(ALLOCATE, nth, OUT_OF_MEMORY);
            let ran = check_unordered(&spread, sql).await;
            let only_the_shuffle_left =
                |it: &Ran| it.used_the_gpu() && it.metric("rows_partitioned_on_cpu") > 0;
            left_to_the_host += ran.workers_with("ShuffleExec", only_the_shuffle_left).len();
        }
        assert!(left_to_the_host > 0, "none of {allocations} allocations was the shuffle's");
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_get_even_shares_of_any_number_of_partitions() {
    let workers = start([1, 0, 1]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    for partitions in [2, 7, 100] {
        spread.coordinator.set("datafusion.execution.target_partitions", partitions);
        let ran = spread
            .check("SELECT id, count(*) OVER (PARTITION BY id * 256) FROM t ORDER BY id")
            .await;
        let readers = ran.nodes("[Stage 1] => NetworkShuffleExec");
        let shares = Vec::from_iter(readers.iter().map(|it| it.metric("output_rows")));
        let is_even = shares.iter().all(|rows| rows.abs_diff(2000 / 3) < 100);
        assert!(shares.len() == 3 && is_even, "{shares:?}\n{}", ran.text());
    }
}

/// The small table is in one task, where DataFusion repartitions it by its own hash for the join.
#[tokio::test(flavor = "multi_thread")]
async fn a_shuffle_agrees_with_a_repartition_within_the_stage_that_reads_it() {
    let workers = start([1, 0, 1]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    spread.coordinator.set("datafusion.execution.batch_size", 10);
    stages::SHUFFLED_JOINS.iter().for_each(|option| spread.coordinator.set(option, 0));
    let keys = Vec::from_iter((0..60).map(|key| format!("({})", key * 7))).join(", ");
    let small = format!("(VALUES {keys}) v(k)");
    // The GROUP BY keeps the join on the CPU, and the union with one row keeps it in one task.
    let sql = format!(
        "SELECT k, var_pop(id * 0) FROM t JOIN {small} USING (k) GROUP BY k UNION ALL SELECT -1, 0"
    );
    let ran = check_unordered(&spread, &sql).await;
    let has_both = |join: &Ran| {
        let text = join.text();
        text.contains("NetworkShuffleExec") && text.contains("RepartitionExec: partitioning=Hash")
    };
    assert!(ran.nodes("HashJoinExec").iter().any(has_both), "{}", ran.text());
    assert!(!ran.partitioned_on_gpus().is_empty(), "{}", ran.text());
}
