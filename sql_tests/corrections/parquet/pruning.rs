//! Seeded filters and top-ks over files, against the same rows in memory.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricValue;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::Ran;
use crate::support::files::{row_groups_of, with_file};

const ROWS: i64 = 120;

/// The values of `x` and `y` ascend from -3, but for a few NaNs, zeros and nulls.
fn table(random: &mut StdRng) -> RecordBatch {
    let odd = [Some(f64::NAN), Some(-f64::NAN), Some(-0.0), None];
    let mut floats = || {
        let value = |row| match random.random_bool(0.1) {
            true => *odd.choose(random).unwrap(),
            false => Some((row / 15 - 3) as f64),
        };
        Arc::new((0..ROWS).map(value).collect::<Float64Array>()) as ArrayRef
    };
    let (x, y) = (floats(), cast(&floats(), &DataType::Float32).unwrap());
    let ids = Arc::new(Int64Array::from_iter_values(0..ROWS)) as ArrayRef;
    RecordBatch::try_from_iter([("id", ids), ("x", x), ("y", y)]).unwrap()
}

fn condition(random: &mut StdRng) -> String {
    let (column, value) =
        (*["x", "x", "y", "-x"].choose(random).unwrap(), random.random_range(-3..5));
    match *["=", "<>", "<", ">=", "BETWEEN", "IN", "IS DISTINCT FROM"].choose(random).unwrap() {
        "BETWEEN" => format!("{column} BETWEEN {value} AND {value} + 1"),
        "IN" => format!("{column} IN ({value}, 7, 8, 9, 10)"),
        operator => format!("({column} {operator} {value})"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_by_floats_loses_no_rows() {
    let mut random = StdRng::seed_from_u64(1);
    let table = table(&mut random);
    let properties = row_groups_of(10).set_data_page_row_count_limit(5).set_write_batch_size(5);
    let (gpu, _folder) = with_file(&table, properties.set_bloom_filter_enabled(true)).await;
    gpu.register("memory", vec![vec![table]]);
    let (cpu, filtering) = (gpu.cpu(), gpu.cpu());
    filtering.set("datafusion.execution.parquet.pushdown_filters", true);
    for _ in 0..30 {
        let (a, b) = (condition(&mut random), condition(&mut random));
        let filters =
            [a.clone(), format!("{a} AND {b}"), format!("{a} OR {b}"), format!("NOT {a}")];
        let orders = ["id", "id", "x, id LIMIT 4", "y DESC NULLS LAST, id LIMIT 4"];
        let (filter, order) =
            (filters.choose(&mut random).unwrap(), orders.choose(&mut random).unwrap());
        let sql = |table| format!("SELECT id FROM {table} WHERE {filter} ORDER BY {order}");
        let expected = cpu.run(&sql("memory")).await.ids();
        for session in [&gpu, &cpu, &filtering] {
            assert_eq!(session.run(&sql("t")).await.ids(), expected, "{}", sql("t"));
        }
    }
}

fn pruned_by_statistics(ran: &Ran) -> usize {
    let mut pruned = 0;
    let count = |node: &Arc<dyn ExecutionPlan>| {
        let metrics = node.metrics().unwrap_or_default();
        if let Some(MetricValue::PruningMetrics { pruning_metrics, .. }) =
            metrics.sum_by_name("row_groups_pruned_statistics")
        {
            pruned += pruning_metrics.pruned();
        }
        Ok(false)
    };
    ran.plan.exists(count).unwrap();
    pruned
}

#[tokio::test(flavor = "multi_thread")]
async fn sound_statistics_are_still_used() {
    let table = table(&mut StdRng::seed_from_u64(2));
    let (gpu, _folder) = with_file(&table, row_groups_of(10)).await;
    for filter in ["x BETWEEN 1 AND 2", "y = 0", "x > 1 AND id < 90", "id IS NULL OR id = 3"] {
        let sql = format!("SELECT id FROM t WHERE {filter} ORDER BY x, id");
        assert!(pruned_by_statistics(&gpu.cpu().run(&sql).await) >= 3, "{sql}");
        let ran = gpu.run_on_gpu(&sql).await;
        assert!(ran.text().contains("GpuParquetExec") && pruned_by_statistics(&ran) >= 3, "{sql}");
    }
    let answered = gpu.run("SELECT max(id), min(id), count(x) FROM t").await;
    assert!(answered.text().contains("PlaceholderRowExec") && answered.ids() == [ROWS - 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_top_k_on_the_gpu_keeps_the_first_rows_of_one_draw() {
    let columns = (0..8).map(|column| {
        let values = (0..4000).map(|row| if column == 0 { row * 7919 % 4000 } else { row });
        (format!("c{column}"), Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)
    });
    let (gpu, _folder) =
        with_file(&RecordBatch::try_from_iter(columns).unwrap(), row_groups_of(40)).await;
    let sql = "SELECT * FROM (SELECT *, random() AS r FROM t) WHERE r < 0.2 ORDER BY c0 LIMIT 5";
    for _ in 0..3 {
        // Fewer than five of the first 200 rows pass once in 10^14 draws.
        let least = gpu.run_on_gpu(sql).await.ids();
        assert!(least.len() == 5 && least[4] < 200, "{least:?}");
    }
}
