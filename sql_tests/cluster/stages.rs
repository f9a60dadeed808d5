//! Joins and GROUP BYs on the workers' GPUs.

use datafusion::arrow::array::{ArrayRef, Decimal128Array, Int64Array, UInt64Array};

use super::*;
use crate::support::random::{Random, types};

pub const SHUFFLED_JOINS: [&str; 2] = [
    "datafusion.optimizer.hash_join_single_partition_threshold",
    "datafusion.optimizer.hash_join_single_partition_threshold_rows",
];

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_a_broadcast_join_and_a_partial_aggregate_are_one_region() {
    let workers = start([1; 3]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    let sql = "SELECT name, count(*), sum(id), avg(k), max(s) FROM t
               JOIN (SELECT id AS k, 'key ' || (id % 5) AS name FROM t WHERE id < 300) u USING (k)
               WHERE id % 3 > 0 GROUP BY name ORDER BY name";
    let ran = spread.check(sql).await;
    assert!(ran.text().contains("NetworkBroadcastExec"), "{}", ran.text());
    let is_one_region = |groups: &Ran| {
        let joins = groups.nodes("GpuHashJoinExec");
        groups.metric("rows_aggregated_on_gpu") > 0
            && groups.metric("rows_aggregated_on_cpu") == 0
            && joins.iter().any(|it| it.plan.children()[1].name().starts_with("Gpu"))
            && joins.iter().any(|it| it.used_the_gpu() && it.metric("gpu_columns") > 0)
    };
    assert_eq!(
        ran.workers_with("GpuAggregateExec", is_one_region),
        addresses(&workers),
        "{}",
        ran.text()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_join_with_and_without_a_shuffle() {
    let workers = start([1, 0, 1]);
    let spread = Spread::ledger(cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    let on = "nullif(a.k, 5) = b.id * 2 AND a.id <> b.k";
    let pairs = ["", "LEFT", "RIGHT", "FULL"].map(|kind| format!("t a {kind} JOIN t b ON {on}"));
    let exists = ["", "NOT"].map(|not| format!("{not} EXISTS (SELECT 1 FROM t b WHERE {on})"));
    let mut queries = Vec::new();
    for join in pairs {
        queries.push(format!("SELECT a.id, b.s, b.id AS j FROM {join} ORDER BY 1, 3"));
        // The join's partitions are those that these need.
        queries.push(format!("SELECT b.id * 2 AS k, count(*), var_pop(a.id % 2 * 0) FROM {join} GROUP BY 1 ORDER BY 1"));
    }
    queries.extend(exists.map(|it| format!("SELECT id FROM t a WHERE {it} ORDER BY id")));
    queries.push(
        "SELECT a.k, count(*) FROM t a JOIN t b USING (k) JOIN t c USING (k) GROUP BY 1 ORDER BY 1"
            .into(),
    );

    for is_shuffled in [false, true] {
        SHUFFLED_JOINS.iter().filter(|_| is_shuffled).for_each(|it| spread.coordinator.set(it, 0));
        for sql in &queries {
            let ran = spread.check_spread(sql).await;
            let on_gpus = ran.ran_on_gpus("GpuHashJoinExec");
            let must_use_gpus = is_shuffled && !sql.contains("var_pop");
            assert!(
                !must_use_gpus || on_gpus == addresses([&workers[0], &workers[2]]),
                "{}",
                ran.text()
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn states_from_a_gpu_merge_with_those_from_a_cpu() {
    let workers = start([1, 0, 1]);
    let kinds =
        ["Int8", "Int32", "UInt16", "Decimal128(9, 2)", "Decimal128(24, 7)", "Utf8", "Boolean"];
    let (local, mut random) = (Session::gpu(), Random::new(6));
    let table = random.table(&types(&kinds), 900);
    local.register("t", random.partitions(&table));
    let spread = Spread::new(&local, cluster_of(&workers)).await;
    spread.coordinator.set("gpu.placement", "always");
    let calls = "count(*), count(c5), sum(c1), sum(c2), avg(c0), avg(c3), sum(c3), avg(c4), sum(c4), min(c5), max(c3),
                 bool_or(c6), bit_xor(c1), sum(c1 / 4.0) FILTER (WHERE c6), avg(c1) FILTER (WHERE id % 50 = 0)";
    for rest in [
        "FROM t",
        "FROM t WHERE id % 9 > 8",
        ", c0 FROM t GROUP BY c0 ORDER BY c0",
        ", id % 7 AS k, c6, grouping(c6) AS g FROM t GROUP BY CUBE (id % 7, c6) ORDER BY k, c6, g",
    ] {
        let ran = spread.check(&format!("SELECT {calls} {rest}")).await;
        let on_gpus =
            ran.workers_with("GpuAggregateExec", |it| it.metric("rows_aggregated_on_gpu") > 0);
        let expected = if rest.contains("WHERE") {
            addresses([])
        } else {
            addresses([&workers[0], &workers[2]])
        };
        assert_eq!(on_gpus, expected, "{}", ran.text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_final_sum_has_to_fit() {
    let workers = start([1; 3]);
    let signs = || (0..600).map(|row| if row < 300 { 1 } else { -1 });
    let most = 10_i128.pow(38) - 1;
    let decimals = Decimal128Array::from_iter_values(signs().map(|it| i128::from(it) * most));
    let columns: [(_, ArrayRef); 3] = [
        ("n", Arc::new(Int64Array::from_iter_values(signs().map(|it| it * (i64::MAX - 1) + 1)))),
        ("d", Arc::new(decimals.with_precision_and_scale(38, 0).unwrap())),
        ("u", Arc::new(UInt64Array::from(vec![u64::MAX / 100; 600]))),
    ];
    let (local, table) = (Session::gpu(), RecordBatch::try_from_iter(columns).unwrap());
    local.register("t", vec![Vec::from_iter((0..6).map(|part| table.slice(100 * part, 100)))]);
    let spread = Spread::new(&local, cluster_of(&workers)).await;

    let ran = spread.coordinator.run("SELECT sum(n), sum(d)::BIGINT FROM t").await;
    assert_eq!(ran.ran_on_gpus("GpuAggregateExec"), addresses(&workers), "{}", ran.text());
    assert_eq!(ran.rows(), spread.oracle.run("SELECT 600, 0").await.rows());
    for sum in ["sum(u)", "sum(abs(n))", "sum(abs(d))"] {
        let error = spread.coordinator.error(&format!("SELECT {sum} FROM t")).await;
        assert!(error.contains("does not fit"), "{sum}: {error}");
    }
}
