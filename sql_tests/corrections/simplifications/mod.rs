//! Simplifications and scalar functions that change an expression's value.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::arrow::array::{DictionaryArray, Int8Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility};
use datafusion::prelude::{create_udf, date_trunc as date_trunc_of, lit};
use tempfile::tempdir;

use crate::support::Session;

corrected!(simplifications:
    arithmetic_identities,
    case_branches,
    case_nullability,
    date_trunc,
    distant_timestamps,
    filter_pushdown,
    function_shortcuts,
    guards,
    in_lists,
    lossy_casts,
    merged_dictionaries,
    null_equal_joins,
    regex_patterns,
    row_changes,
    signed_zero,
    unions_to_filter,
    unused_values,
    volatile_operands,
    wide_decimals,
);

#[tokio::test]
async fn data_frames_get_the_corrected_date_trunc() -> Result<()> {
    let nanoseconds = |count| lit(ScalarValue::TimestampNanosecond(Some(count), None));
    let truncated = date_trunc_of(lit("millisecond"), nanoseconds(-1));
    let rows = Session::with(&[]).0.read_empty()?.filter(truncated.eq(nanoseconds(-1_000_000)))?;
    assert_eq!(rows.count().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_literal_finer_than_its_column_still_prunes() {
    let (session, folder) = (Session::with(&[("gpu.placement", "never")]), tempdir().unwrap());
    let file = folder.path().join("t.parquet").display().to_string();
    let times = "SELECT arrow_cast(value, 'Timestamp(Millisecond, None)') AS t FROM range(100)";
    session.run(&format!("COPY ({times}) TO '{file}' OPTIONS (max_row_group_size 10)")).await;
    let sql = format!("SELECT t FROM '{file}' WHERE t >= TIMESTAMP '1970-01-01 00:00:00.0945'");
    let ran = session.run(&sql).await;
    assert_eq!(ran.metrics("output_rows").last(), Some(&10), "{}", ran.text());
    assert_eq!(ran.rows().len(), 5);
}

#[tokio::test]
async fn guarded_conditions_still_prune() {
    let (session, folder) = (Session::with(&[("gpu.placement", "never")]), tempdir().unwrap());
    let file = folder.path().join("t.parquet").display().to_string();
    let rows = "SELECT value AS a, value % 2 AS b FROM range(100)";
    session.run(&format!("COPY ({rows}) TO '{file}' OPTIONS (max_row_group_size 10)")).await;
    for condition in ["a > 94 AND b <> 0 AND a / b > 1", "a > 94 AND b <> 0 AND a / b > 1 OR a < 0"]
    {
        let ran =
            session.run(&format!("SELECT a FROM '{file}' WHERE {condition} ORDER BY a")).await;
        assert_eq!(ran.metrics("output_rows").last(), Some(&10), "{}", ran.text());
        assert_eq!(ran.ids(), [95, 97, 99]);
    }
}

#[tokio::test]
async fn only_operands_that_can_fail_are_guarded() {
    let session = Session::with(&[("gpu.placement", "never")]);
    session.run("CREATE TABLE t (a INT, b BIGINT, d DECIMAL(9, 2), s TEXT)").await;
    for (operand, can_fail) in [
        ("a + 1 < b * 2", false),
        ("a / 7 = a % 7", false),
        ("a::DOUBLE / b > a", false),
        ("d * d > a", false),
        ("lower(s) LIKE '%x%y'", false),
        ("TRY_CAST(s AS INT) = a", false),
        ("b / a > 1", true),
        ("b / -1 > a", true),
        ("b::INT = a", true),
    ] {
        let ran = session.run(&format!("SELECT a > 0 AND {operand} FROM t")).await;
        assert_eq!(ran.text().contains("guarded"), can_fail, "{}", ran.text());
    }
}

#[tokio::test]
async fn nested_guards_do_not_double_the_evaluations_of_a_failing_operand() {
    const DEPTH: usize = 12;
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let session = Session::with(&[("gpu.placement", "never")]);
    let counted = Arc::new(|arguments: &[ColumnarValue]| {
        CALLS.fetch_add(1, Relaxed);
        Ok(arguments[0].clone())
    });
    let (integer, volatility) = (DataType::Int64, Volatility::Immutable);
    session.0.register_udf(create_udf(
        "counted",
        vec![integer.clone()],
        integer,
        volatility,
        counted,
    ));
    session.run("CREATE TABLE t AS SELECT value AS x, value - 20 AS y FROM range(30)").await;

    // Each level decides one more row, with an operand that cannot fail or with one that can.
    for operand in ["x", "abs(x)"] {
        let nested =
            (0..DEPTH).fold("counted(x) / y > 0".to_string(), |inner, level| match level % 2 {
                0 => format!("({inner} OR {operand} = {level})"),
                _ => format!("({inner} AND {operand} <> {level})"),
            });
        let error = session.error(&format!("SELECT x FROM t WHERE {nested}")).await;
        assert!(error.contains("Divide by zero"), "{error}");
        let ran = session.run(&format!("SELECT count(*) FROM t WHERE y = 0 OR {nested}")).await;
        assert_eq!(ran.ids(), [16]);
        let calls = CALLS.swap(0, Relaxed);
        assert!((2..DEPTH).contains(&calls), "{calls} calls");
    }
}

#[tokio::test]
async fn the_gpu_evaluates_guarded_operands_and_merged_dictionaries() {
    let session = Session::gpu();
    let label = |prefix| format!("arrow_cast('{prefix}' || (value / 2), 'Dictionary(Int8, Utf8)')");
    let columns = format!("value AS a, value % 2 AS b, {} AS p, {} AS q", label("p"), label("q"));
    session.run(&format!("CREATE TABLE t AS SELECT {columns} FROM range(200)")).await;
    let on_device = "(SELECT *, row_number() OVER (ORDER BY a) AS n FROM t)";

    let sql =
        format!("SELECT a FROM {on_device} WHERE a / b > n::BIGINT % 2 + 194 AND b > 0 ORDER BY a");
    let ran = session.run_on_gpu(&sql).await;
    assert!(ran.text().contains("guarded") && ran.metric("rows_evaluated_on_gpu") > 0);
    assert_eq!(ran.ids(), [195, 197, 199]);

    let sql =
        format!("SELECT CASE WHEN n % 2 = 0 THEN p ELSE q END AS v, a FROM {on_device} ORDER BY v");
    assert_eq!(session.run_on_gpu(&sql).await.rows().len(), 200);
}

#[tokio::test]
async fn dictionary_views() {
    let values = Arc::new(StringArray::from(vec![None, Some("a")]));
    let column = Arc::new(DictionaryArray::new(Int8Array::from(vec![0, 1]), values));
    let table = RecordBatch::try_from_iter([("d", column as _)]).unwrap();
    let session = Session::gpu();
    session.register("t", vec![vec![table]]);
    let count = "SELECT count(d::TEXT) FROM t";
    assert_eq!(session.run(count).await.ids(), [1]);
    assert_eq!(session.stock().run(count).await.ids(), [2], "the correction can be deleted");
}
