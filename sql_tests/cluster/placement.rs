//! Which process runs what, and under whose options.

use super::*;
use crate::support::emulator::isolated;

#[test]
fn a_coordinator_needs_no_gpu() {
    isolated("cluster::placement::a_coordinator_needs_no_gpu", &[("EMULATED_GPUS", "0")], async {
        let workers = start([1; 3]);
        let spread = Spread::ledger(cluster_of(&workers)).await;
        for (sql, operators) in [
            ("SELECT * FROM t ORDER BY s, id", &["GpuSortExec", "GpuParquetExec"][..]),
            ("SELECT id FROM t ORDER BY k, id LIMIT 5", &["GpuSortExec", "GpuParquetExec"]),
            (RANKS, &["GpuWindowExec", "GpuSortExec"]),
            ("SELECT k, median(id) FROM t GROUP BY k ORDER BY k", &["GpuGroupSortExec"]),
        ] {
            let ran = spread.check(sql).await;
            for operator in operators {
                assert_eq!(ran.ran_on_gpus(operator), addresses(&workers), "{}", ran.text());
            }
        }
        let ran = spread.check("SELECT id, rank() OVER (ORDER BY k) FROM t ORDER BY id").await;
        assert_eq!(ran.ran_on_gpus("GpuWindowExec").len(), 1, "{}", ran.text());

        // One worker is a cluster too.
        let spread = Spread::ledger(cluster_of(&workers[..1])).await;
        assert_eq!(
            spread.check(RANKS).await.ran_on_gpus("GpuWindowExec"),
            addresses(&workers[..1])
        );
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn the_coordinator_keeps_small_queries_and_the_last_stage() {
    let workers = start([0, 0]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    let ran = spread.check_spread("SELECT median(id) FROM t").await;
    assert!(ran.used_the_gpu() && ran.ran_on_gpus("TaskExec").is_empty(), "{}", ran.text());

    drop(workers);
    spread.coordinator.run("SET cluster.task_bytes = '64M'").await;
    let ran = spread.check(RANKS).await;
    assert!(ran.used_the_gpu() && !ran.text().contains("ClusterExec"), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_worker_goes_by_its_own_cost_model() {
    let folder = Folder::new();
    let workers = start_with_one_slow_cpu(&folder, "/units/stock_moved_value");
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "auto");
    for (sql, operator) in
        [(RANKS, "GpuWindowExec"), ("SELECT id FROM t ORDER BY id", "GpuSortExec")]
    {
        let ran = spread.check(sql).await;
        assert_eq!(ran.ran_on_gpus(operator), addresses(&workers[..1]), "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_stays_on_the_coordinator() {
    let (workers, edges) = (start([0, 0]), ledger(2000, 2, 20, scattered));
    let spread = Spread::new(&edges, cluster_of(&workers)).await;
    let sql = "SELECT vertex, depth FROM bfs('t', 'id', 'k', 5, 'both') ORDER BY vertex";
    let ran = spread.check(sql).await;
    assert!(ran.used_the_gpu() && ran.text().contains("GpuBfsExec"), "{}", ran.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn require_holds_on_a_worker() {
    let workers = start([1, 0]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    for sql in [RANKS, "SELECT id FROM t ORDER BY k"] {
        let error = spread.coordinator.error(sql).await;
        assert!(error.contains(&format!("worker {} failed: ", workers[1].address)), "{error}");
        assert!(error.contains("cannot run on the GPU"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn options_travel_within_a_workers_own_limits() {
    let own = [
        "--set=gpu.devices=0",
        "--set=gpu.memory_limit=8K",
        "--set=cluster.timeout=60",
        "--set=datafusion.runtime.max_temp_directory_size=1G",
        "--memory-limit=1G",
    ];
    let (free, capped) = ([Process::start(2, &[])], [Process::start(1, &own)]);
    for (workers, asked, limit) in
        [(&free, "4K", "4.0"), (&capped, "1G", "8.0"), (&capped, "4K", "4.0")]
    {
        let spread = Spread::ledger(cluster_of(workers)).await;
        spread.coordinator.set("gpu.memory_limit", asked);
        spread.coordinator.set("gpu.devices", "1");
        let error = spread.coordinator.error(RANKS).await;
        let device = usize::from(workers[0].address == free[0].address);
        let expected = format!("on GPU {device}, but the memory limit is {limit} KiB");
        assert!(error.starts_with("Resources exhausted: worker"), "{error}");
        assert!(error.contains(&expected), "{error}");
    }

    let spread = Spread::ledger(cluster_of(&free)).await;
    spread.coordinator.set("gpu.profile", "/a/path/on/the/coordinator.json");
    spread.coordinator.set("datafusion.execution.batch_size", 100);
    let ran = spread.check_spread("SELECT id FROM t ORDER BY id").await;
    assert!(ran.used_the_gpu(), "{}", ran.text());
    let batches = ran.workers_with("GpuSortExec", |sort| sort.metrics("output_batches")[0] > 3);
    assert_eq!(batches, addresses(&free));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_explains_and_runs_queries_on_workers() {
    let workers = start([1, 1]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    let sql = RANKS.replace("FROM t", &format!("FROM '{}t/'", spread.folder.path()));
    let list = format!("{},{}", workers[0].address, workers[1].address);
    let run = |statement: String| {
        let set = "SET cluster.task_bytes = '1K'; SET gpu.placement = require; \
                   SET cluster.spread = always; SET datafusion.execution.target_partitions = 2";
        let flags = ["--workers", &list, "-q", "--format", "csv", "-c", set, "-c", &statement];
        let output = sortie(0).args(flags).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(run(sql.clone()).lines().count(), 1 + 2000);
    let planned = run(format!("EXPLAIN {sql}"));
    assert!(planned.contains("ShareExec: keys=[k@1]") && !planned.contains("Gpu"), "{planned}");
    let analyzed = run(format!("EXPLAIN ANALYZE {sql}"));
    for part in ["GpuWindowExec: ", "bytes_uploaded=", &format!("worker={}", workers[1].address)] {
        assert!(analyzed.contains(part), "{analyzed}");
    }
    let options = run("SELECT name, value FROM information_schema.df_settings".to_string());
    assert!(options.contains("cluster.timeout,10"), "{options}");
    assert!([planned, analyzed, options].iter().all(|text| !text.contains(TOKEN)));
}

#[tokio::test]
async fn bad_options_are_errors() {
    let session = Session::gpu();
    Cluster::new(["127.0.0.1:1"], None).unwrap().attach(&session.0);
    for (option, reason) in [
        ("spread = sometimes", "auto or always"),
        ("link_gbits = 0", "Gbit/s above 0"),
        ("link_gbits = 'NaN'", "Gbit/s above 0"),
        ("task_bytes = '0'", "must be a size"),
        ("merge_rows = many", "a whole number of rows"),
        ("timeout = 0", "seconds above 0"),
        ("compression = gzip", "none, lz4 or zstd"),
        ("token = x", "there is no option"),
    ] {
        let error = session.error(&format!("SET cluster.{option}")).await;
        assert!(error.contains(reason), "{error}");
    }
}
