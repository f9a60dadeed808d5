//! Simplifications and scalar functions that change an expression's value.

use std::sync::Arc;

use datafusion::arrow::array::{DictionaryArray, Int8Array, RecordBatch, StringArray};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::prelude::{date_trunc as date_trunc_of, lit};
use tempfile::tempdir;

use crate::support::Session;

corrected!(simplifications:
    arithmetic_identities,
    case_branches,
    date_trunc,
    distant_timestamps,
    filter_pushdown,
    function_shortcuts,
    in_lists,
    lossy_casts,
    null_equal_joins,
    regex_patterns,
    row_changes,
    signed_zero,
    unions_to_filter,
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
