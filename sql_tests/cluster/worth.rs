//! Whether a query is spread at all.

use datafusion::arrow::util::pretty::pretty_format_batches;

use super::*;
use crate::support::emulator::isolated;
use crate::support::profile::profile;

const TOP: &str = "SELECT id, s FROM t ORDER BY k, id LIMIT 5";
const SORTED: &str = "SELECT * FROM t ORDER BY k, id";
const JOINED: &str = "SELECT a.k, count(*) FROM t a JOIN t b USING (s) GROUP BY 1 ORDER BY 1";
const MEDIANS: &str = "SELECT k, median(id) FROM t GROUP BY k ORDER BY k";

impl Spread {
    /// A coordinator that weighs its queries, and has no GPU in mind.
    async fn weighing(workers: &[Process]) -> Spread {
        let spread = Spread::ledger(cluster_of(workers)).await;
        spread.coordinator.set("cluster.spread", "auto");
        spread.coordinator.set("gpu.placement", "never");
        spread
    }

    /// Has the cost model take a second for every thousand values that a CPU decodes.
    fn slow_the_cpus(&self) {
        let slow = profile(&[("/units/stock_decoded_value", 1e-3)]).to_string();
        let file = self.folder.write("slow.json", slow.as_bytes());
        self.coordinator.set("gpu.profile", file.display());
    }

    async fn printed(&self, sql: &str) -> String {
        pretty_format_batches(&self.coordinator.run(sql).await.batches).unwrap().to_string()
    }

    /// Runs `sql` without the workers, and finds the `reason` in each kind of EXPLAIN.
    async fn check_stays(&self, sql: &str, reason: &str) {
        let ran = self.check(sql).await;
        assert!(ran.nodes("ClusterExec").is_empty(), "{sql}\n{}", ran.text());
        for explain in ["EXPLAIN", "EXPLAIN VERBOSE", "EXPLAIN FORMAT tree", "EXPLAIN ANALYZE"] {
            let text = self.printed(&format!("{explain} {sql}")).await;
            let note = text.lines().find(|line| line.contains("OnCoordinatorExec: "));
            assert!(note.is_some_and(|note| note.contains(reason)), "{text}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_query_stays_unless_it_is_forced() {
    let workers = start([0; 3]);
    let spread = Spread::weighing(&workers).await;
    for sql in [TOP, SORTED, RANKS, JOINED, MEDIANS] {
        spread.check_stays(sql, "the workers would not pay").await;
    }
    spread.coordinator.run("SET cluster.spread = always").await;
    spread.check_spread(TOP).await;
    spread.coordinator.set("cluster.task_bytes", "64M");
    spread.check_stays(TOP, "two tasks of cluster.task_bytes").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_link_keeps_the_queries_that_send_many_rows() {
    let workers = start([0; 3]);
    let spread = Spread::weighing(&workers).await;
    spread.slow_the_cpus();
    for sql in [TOP, SORTED, RANKS, JOINED, MEDIANS] {
        let ran = spread.check_spread(sql).await;
        assert!(ran.text().starts_with("ClusterExec: estimate=["), "{}", ran.text());
    }
    spread.coordinator.run("SET cluster.link_gbits = 0.00001").await;
    spread.check_spread(TOP).await;
    spread.check_spread("SELECT sum(id), max(s) FROM t").await;
    for sql in [SORTED, RANKS, JOINED, MEDIANS] {
        spread.check_stays(sql, "to send rows at 0.00001 Gbit/s").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_leaves_a_scan_too_little_work() {
    let workers = start([0; 3]);
    let spread = Spread::weighing(&workers).await;
    spread.slow_the_cpus();
    for (limit, is_spread) in [("LIMIT 1", false), ("LIMIT 1 OFFSET 500", true), ("", true)] {
        let ran =
            spread.coordinator.run(&format!("SELECT id FROM t WHERE id % 3 = 1 {limit}")).await;
        assert_eq!(ran.nodes("ClusterExec").len(), usize::from(is_spread), "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_workers_write_cross_no_link() {
    let workers = start([0; 3]);
    let spread = Spread::weighing(&workers).await;
    spread.slow_the_cpus();
    spread.coordinator.set("cluster.link_gbits", 0.00001);
    for (target, is_spread) in [("folder/", true), ("one.parquet", false)] {
        let sql = format!("COPY t TO '{}{target}' STORED AS PARQUET", spread.folder.path());
        let ran = spread.coordinator.run(&sql).await;
        let writers = ran.workers_with("PrepareExec", |_| true);
        assert_eq!(writers.len(), if is_spread { 3 } else { 0 }, "{}", ran.text());
        assert_eq!(ran.nodes("ClusterExec").is_empty(), !is_spread, "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_coordinator_with_a_gpu_keeps_what_its_cpu_would_not() {
    let workers = start([1; 2]);
    let spread = Spread::weighing(&workers).await;
    spread.slow_the_cpus();
    spread.coordinator.set("gpu.placement", "always");
    spread.check_stays(SORTED, "the workers would not pay").await;
    assert!(spread.check(SORTED).await.used_the_gpu());
}

#[test]
fn a_coordinator_without_a_gpu_counts_on_the_workers() {
    let name = "cluster::worth::a_coordinator_without_a_gpu_counts_on_the_workers";
    isolated(name, &[("EMULATED_GPUS", "0")], async {
        let workers = start([1; 2]);
        let spread = Spread::weighing(&workers).await;
        spread.coordinator.set("gpu.placement", "require");
        assert_eq!(spread.check(SORTED).await.ran_on_gpus("GpuSortExec"), addresses(&workers));
        spread.coordinator.set("gpu.placement", "always");
        spread.check_stays(SORTED, "the workers would not pay").await;
        spread.slow_the_cpus();
        assert_eq!(spread.check(SORTED).await.ran_on_gpus("GpuSortExec"), addresses(&workers));
    });
}
