//! Window frames and window functions.

mod embedders;
mod streams;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, UnionArray};
use datafusion::arrow::datatypes::{DataType, Field};

use crate::slt::cells;
use crate::support::{Session, assert_same};

corrected!(windows: limits, nth_values, offset_literals, range_offsets, result_orderings);
corrected!(windows: reversal, signed_zero, sliding_aggregates, sliding_floats, top_n);

/// DataFusion gets these right. They check that a FILTER survives its way to the GPU.
#[test]
fn filters() {
    super::check_sortie("windows/filters", |_| {});
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_applies_to_a_dense_union() {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(1..5));
    let fields = [(0, Arc::new(Field::new("id", DataType::Int64, true)))].into_iter().collect();
    let offsets = Some((0..4).collect());
    let x = UnionArray::try_new(fields, vec![0; 4].into(), offsets, vec![Arc::clone(&ids)]);
    let table = RecordBatch::try_from_iter([("id", ids), ("x", Arc::new(x.unwrap()) as _)]);
    let session = Session::with(&[("gpu.placement", "always")]);
    session.register("t", vec![vec![table.unwrap()]]);
    let sql = "SELECT count(x) FILTER (WHERE id > 2) OVER (ORDER BY id) FROM t ORDER BY id";
    for session in [session.cpu(), session] {
        assert_eq!(session.run(sql).await.ids(), [0, 0, 1, 2]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_aggregate_gives_for_a_frame_what_it_gives_for_a_group() {
    let session =
        Session::with(&[("gpu.placement", "never"), ("datafusion.execution.batch_size", "16")]);
    let columns =
        "n, nullif(n * 37 % 11, 3) AS v, nullif(n * n % 7, 2)::DOUBLE AS x, 'k' || (n % 5) AS s";
    session.run(&format!("CREATE TABLE t AS SELECT {columns} FROM range(100) AS r(n)")).await;
    let calls = [
        "count(DISTINCT x)$",
        "sum(DISTINCT v)$",
        "avg(DISTINCT x)$",
        "avg(v::DECIMAL(9, 2))$",
        "bit_xor(DISTINCT v)$",
        "median(v)$",
        "percentile_cont(x, 0.25)$",
        "approx_distinct(s)$",
        "approx_median(x)$",
        "round(stddev(x)$, 9)",
        // The order of the rows may tip a zero either way.
        "round(corr(x, v)$ + 100, 9)",
        "round(regr_slope(x, v)$ + 100, 9)",
        "min(s)$",
        "max([v])$",
        "array_sort(array_agg(DISTINCT v)$)",
        "array_sort(array_agg(v) IGNORE NULLS$)",
    ];
    let calls = calls.iter().enumerate().map(|(i, call)| format!("{call} AS f{i}"));
    let calls = calls.collect::<Vec<_>>().join(", ");
    for (frame, rows) in [("2", 2), ("70", 70), ("UNBOUNDED", 100)] {
        let over = calls.replace('$', &format!(" OVER (ORDER BY n ROWS {frame} PRECEDING)"));
        let framed = session.run(&format!("SELECT {over} FROM t ORDER BY n")).await;
        let frames = format!("t JOIN range(100) AS r(last) ON n BETWEEN last - {rows} AND last");
        let sql =
            format!("SELECT {} FROM {frames} GROUP BY last ORDER BY last", calls.replace('$', ""));
        let grouped = session.run(&sql).await;
        let [framed, grouped] =
            [framed, grouped].map(|ran| ran.batches.iter().flat_map(cells).collect::<Vec<_>>());
        assert_same(&framed, &grouped, frame);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shortcuts_are_kept_where_they_are_sound() {
    let session = Session::gpu();
    session.run("CREATE TABLE t AS SELECT n, n % 3 AS p, n / 7.0 AS x FROM range(20) r(n)").await;
    for sql in [
        "SELECT count(*) OVER (ORDER BY n) AS c FROM t ORDER BY c",
        "SELECT max(nullif(p, 0)) OVER (ORDER BY n) AS m FROM t ORDER BY m NULLS FIRST",
        "SELECT sum(x) OVER (ORDER BY n), sum(x) OVER (ORDER BY n DESC) FROM t",
    ] {
        let plan = session.cpu().run(sql).await.text();
        assert_eq!(plan.matches("SortExec").count(), 1, "{plan}");
    }
    for sql in [
        "SELECT x, rank() OVER (ORDER BY x) FROM t ORDER BY x",
        "SELECT row_number() OVER (ORDER BY x, n), sum(n) OVER (ORDER BY x) FROM t",
    ] {
        let plan = session.cpu().run(sql).await.text();
        assert_eq!(plan.matches("SortExec").count(), 1, "{plan}");
        let plan = session.run_on_gpu(sql).await.text();
        let sorts = plan.matches("GpuWindowExec").count() - plan.matches("presorted").count();
        assert!(sorts == 1 && !plan.contains("SortExec"), "{plan}");
    }
    session.set("datafusion.optimizer.enable_window_topn", true);
    for (sql, shortcut) in [
        ("SELECT lead(n, 2) OVER (ORDER BY n ROWS 1 PRECEDING) FROM t LIMIT 3", "TopK(fetch=5)"),
        (
            "SELECT p, n, sum(n) OVER (PARTITION BY p ORDER BY n ROWS 1 PRECEDING) FROM t
             ORDER BY p, n LIMIT 3",
            "TopK(fetch=3)",
        ),
        (
            "SELECT * FROM (SELECT *, rank() OVER (PARTITION BY p ORDER BY n) AS r FROM t) WHERE r < 3",
            "PartitionedTopK",
        ),
    ] {
        let plan = session.cpu().run(sql).await.text();
        assert!(plan.contains(shortcut), "{plan}");
    }
}
