//! Cuts a partition of a table in memory into the parts that are cached.
//!
//! Arrow arrays never change, and a table hands the same ones to each scan. So an array's address is its
//! version, for as long as a `Weak` keeps that address from any other.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;

use crate::columns::bytes_of_rows;
use crate::exec::CacheKey;

/// The size of a row is estimated from this many.
const SAMPLED_ROWS: usize = 1024;

/// Consecutive rows, as ranges of the table's own batches.
#[derive(Default)]
pub struct Part {
    ranges: Vec<(RecordBatch, Range<usize>)>,
    pub rows: usize,
}

impl Part {
    pub fn key(&self, column: usize) -> CacheKey {
        let arrays = self.ranges.iter().map(|(batch, _)| Arc::downgrade(batch.column(column)));
        let arrays: Vec<_> = arrays.collect();
        let addresses = arrays.iter().map(|array| array.as_ptr().addr());
        let places: Vec<_> = addresses.zip(self.ranges.iter().map(|(_, rows)| rows)).collect();
        CacheKey {
            name: format!("arrays {places:x?}").into(),
            is_reachable: Arc::new(move || arrays.iter().all(|array| array.strong_count() > 0)),
        }
    }

    /// The rows, in batches of at most `batch_rows`.
    pub fn batches(&self, batch_rows: usize) -> impl Iterator<Item = RecordBatch> {
        self.ranges.iter().flat_map(move |(batch, rows)| {
            let slice = move |start| batch.slice(start, batch_rows.min(rows.end - start));
            rows.clone().step_by(batch_rows).map(slice)
        })
    }
}

/// How many rows of `batches` take about so many `bytes`. All the table's columns count, so that scans of
/// different columns cut it alike.
pub fn rows_in(bytes: usize, batches: &[RecordBatch]) -> usize {
    let Some(first) = batches.iter().find(|batch| batch.num_rows() > 0) else { return 1 };
    let sample = first.slice(0, first.num_rows().min(SAMPLED_ROWS));
    (bytes / bytes_of_rows(&sample).div_ceil(sample.num_rows()).max(1)).max(1)
}

/// Cuts these `columns` of the first `limit` rows of `batches` into parts of `part_rows`, and a last one. Rows
/// that are appended to the table change no part but that.
pub fn cut(
    batches: &[RecordBatch],
    columns: &[usize],
    mut limit: usize,
    part_rows: usize,
) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for batch in batches {
        let (batch, mut rest) = (batch.project(columns)?, 0..batch.num_rows().min(limit));
        limit -= rest.len();
        while !rest.is_empty() {
            let mut part = parts.pop_if(|it: &mut Part| it.rows < part_rows).unwrap_or_default();
            let rows = rest.len().min(part_rows - part.rows);
            part.ranges.push((batch.clone(), rest.start..rest.start + rows));
            (part.rows, rest.start) = (part.rows + rows, rest.start + rows);
            parts.push(part);
        }
    }
    Ok(parts)
}
