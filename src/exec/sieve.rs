//! Compares rows on the host with a bound. Dropping those that a top-k's k-th row so far rules out is
//! cheaper than staging them.

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::error::ArrowError;

use crate::algorithms::SortKey;
use crate::columns::{batch_of, compacted};

/// Keeps the rows of `batch` that sort strictly before `bound`, which has one value for each key.
pub fn rows_before(
    batch: RecordBatch,
    keys: &[SortKey],
    bound: &[ArrayRef],
) -> Result<RecordBatch, ArrowError> {
    let kept = marks_before(&batch, keys, bound, false)?;
    if kept.count_set_bits() == batch.num_rows() {
        return Ok(batch);
    }
    let kept = filter_record_batch(&batch, &BooleanArray::new(kept, None))?;
    // A few rows must not keep whole pages of strings alive while they wait for upload.
    let columns = kept.columns().iter().map(compacted);
    batch_of(kept.schema_ref(), kept.num_rows(), columns.collect())
}

/// Marks the rows of `batch` that sort before `bound`, or tie with it if `or_equal`.
pub fn marks_before(
    batch: &RecordBatch,
    keys: &[SortKey],
    bound: &[ArrayRef],
    or_equal: bool,
) -> Result<BooleanBuffer, ArrowError> {
    let mut kept = BooleanBuffer::new_unset(batch.num_rows());
    let mut tied = BooleanBuffer::new_set(batch.num_rows());
    for (key, bound) in keys.iter().zip(bound) {
        let column = batch.column(key.column);
        let not_after = &tied & &compare(column, bound, key.options, true)?;
        if not_after.count_set_bits() == 0 {
            return Ok(kept);
        }
        let before = &tied & &compare(column, bound, key.options, false)?;
        tied = &not_after ^ &before;
        kept = &kept | &before;
    }
    Ok(if or_equal { &kept | &tied } else { kept })
}

/// Marks the values that sort before `bound`, or tie with it if `or_equal`. Arrow compares floats
/// in total order, as the sort does.
fn compare(
    column: &ArrayRef,
    bound: &ArrayRef,
    options: SortOptions,
    or_equal: bool,
) -> Result<BooleanBuffer, ArrowError> {
    let all = |value| {
        if value {
            BooleanBuffer::new_set(column.len())
        } else {
            BooleanBuffer::new_unset(column.len())
        }
    };
    let (of_values, of_nulls) = if bound.logical_null_count() > 0 {
        (all(!options.nulls_first), or_equal)
    } else {
        let kernel = match (options.descending, or_equal) {
            (false, false) => cmp::lt,
            (false, true) => cmp::lt_eq,
            (true, false) => cmp::gt,
            (true, true) => cmp::gt_eq,
        };
        (kernel(column, &Scalar::new(bound))?.into_parts().0, options.nulls_first)
    };
    Ok(match column.logical_nulls() {
        Some(valid) if of_nulls => &of_values | &!valid.inner(),
        Some(valid) => &of_values & valid.inner(),
        None => of_values,
    })
}
