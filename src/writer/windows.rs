//! Turns the sink's input into windows: consecutive rows, grouped by their folders.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::budget::Budget;
use super::grouping::{Columns, Window};
use super::rows::{Rows, on_host};
use crate::columns::bytes_of_rows;
use crate::tasks::blocking;

const WINDOWS_AT_ONCE: usize = 4;

/// Rows that the device has grouped, or that the host has yet to.
enum Part {
    Grouped(Window),
    Ungrouped(RecordBatch),
}

type Parts = BoxStream<'static, Result<Part>>;

pub fn windows(
    rows: BoxStream<'static, Result<Rows>>,
    schema: &Schema,
    columns: &Arc<Columns>,
    budget: &Budget,
) -> BoxStream<'static, Result<Window>> {
    let rows = rows.try_filter(|rows| future::ready(rows.len() > 0));
    if columns.keys.is_empty() {
        let whole = |rows| Window { groups: vec![(String::new(), vec![rows])], is_clustered: true };
        return rows.map_ok(whole).boxed();
    }
    let (for_parts, window_bytes) = (Arc::clone(columns), budget.window_bytes());
    let parts = rows.and_then(move |rows| parts_of(rows, Arc::clone(&for_parts), window_bytes));

    // The dictionaries of several batches may not fit into one.
    let stored = schema.project(&columns.stored).unwrap_or_else(|_| schema.clone());
    let has_dictionary = stored
        .flattened_fields()
        .iter()
        .any(|it| matches!(it.data_type(), DataType::Dictionary(..)));
    let enough = if has_dictionary { 1 } else { window_bytes };
    let columns = Arc::clone(columns);
    let group = move |(batches, after): (Vec<RecordBatch>, Option<Window>)| {
        let columns = Arc::clone(&columns);
        blocking(move || {
            let first = (!batches.is_empty()).then(|| columns.group(&batches));
            stream::iter(first.into_iter().chain(after.map(Ok)))
        })
    };
    stream::try_unfold(parts.try_flatten().fuse().boxed(), move |parts| next_window(parts, enough))
        .map_ok(group)
        .try_buffered(WINDOWS_AT_ONCE)
        .try_flatten()
        .boxed()
}

/// Rows that the device cannot group come to the host, about `window_bytes` at a time.
async fn parts_of(rows: Rows, columns: Arc<Columns>, window_bytes: usize) -> Result<Parts> {
    let batch = match &rows {
        Rows::Host(batch) => return Ok(stream::iter([Ok(Part::Ungrouped(batch.clone()))]).boxed()),
        Rows::Device(batch, range) => (range.len() == batch.rows()).then(|| batch.clone()),
    };
    let grouped = blocking(move || batch.map_or(Ok(None), |it| columns.group_on_device(&it)));
    if let Some(window) = grouped.await?? {
        return Ok(stream::iter([Ok(Part::Grouped(window))]).boxed());
    }
    let (count, step) =
        (rows.len(), rows.len().div_ceil(rows.bytes().div_ceil(window_bytes).max(1)));
    let slices =
        (0..count).step_by(step).map(move |start| rows.slice(start..count.min(start + step)));
    let batches = stream::iter(slices).then(|slice| on_host(vec![slice]));
    Ok(batches.map_ok(|it| stream::iter(it).map(Part::Ungrouped).map(Ok)).try_flatten().boxed())
}

/// The next batches, until they have `enough` bytes or a grouped window follows them.
async fn next_window(
    mut parts: Parts,
    enough: usize,
) -> Result<Option<((Vec<RecordBatch>, Option<Window>), Parts)>> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while bytes < enough {
        match parts.try_next().await? {
            Some(Part::Ungrouped(batch)) => {
                bytes += bytes_of_rows(&batch);
                batches.push(batch);
            }
            Some(Part::Grouped(window)) => return Ok(Some(((batches, Some(window)), parts))),
            None => break,
        }
    }
    Ok((!batches.is_empty()).then_some(((batches, None), parts)))
}
