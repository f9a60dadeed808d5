//! Turns the sink's input into portions: consecutive rows, grouped by their folders.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::budget::Budget;
use super::grouping::{Columns, Portion};
use super::rows::{Rows, on_host};
use crate::columns::bytes_of_rows;
use crate::tasks::blocking;

const PORTIONS_AT_ONCE: usize = 4;

/// Rows that the device has grouped, or that the host has yet to.
enum Arrival {
    Grouped(Portion),
    Ungrouped(RecordBatch),
}

type Arrivals = BoxStream<'static, Result<Arrival>>;

pub fn portions(
    rows: BoxStream<'static, Result<Rows>>,
    schema: &Schema,
    columns: &Arc<Columns>,
    budget: &Budget,
) -> BoxStream<'static, Result<Portion>> {
    let rows = rows.try_filter(|rows| future::ready(rows.len() > 0));
    if columns.keys.is_empty() {
        let whole =
            |rows| Portion { groups: vec![(String::new(), vec![rows])], is_clustered: true };
        return rows.map_ok(whole).boxed();
    }
    let (for_arrivals, portion_bytes) = (Arc::clone(columns), budget.portion_bytes());
    let arrivals =
        rows.and_then(move |rows| arrivals_of(rows, Arc::clone(&for_arrivals), portion_bytes));

    // The dictionaries of several batches may not fit into one.
    let stored = schema.project(&columns.stored).unwrap_or_else(|_| schema.clone());
    let has_dictionary = stored
        .flattened_fields()
        .iter()
        .any(|it| matches!(it.data_type(), DataType::Dictionary(..)));
    let enough = if has_dictionary { 1 } else { portion_bytes };
    let columns = Arc::clone(columns);
    let group = move |(batches, after): (Vec<RecordBatch>, Option<Portion>)| {
        let columns = Arc::clone(&columns);
        blocking(move || {
            let first = (!batches.is_empty()).then(|| columns.group(&batches));
            stream::iter(first.into_iter().chain(after.map(Ok)))
        })
    };
    stream::try_unfold(arrivals.try_flatten().fuse().boxed(), move |arrivals| {
        next_portion(arrivals, enough)
    })
    .map_ok(group)
    .try_buffered(PORTIONS_AT_ONCE)
    .try_flatten()
    .boxed()
}

/// Rows that the device cannot group come to the host, about `portion_bytes` at a time.
async fn arrivals_of(rows: Rows, columns: Arc<Columns>, portion_bytes: usize) -> Result<Arrivals> {
    let batch = match &rows {
        Rows::Host(batch) => {
            return Ok(stream::iter([Ok(Arrival::Ungrouped(batch.clone()))]).boxed());
        }
        Rows::Device(batch, range) => (range.len() == batch.rows()).then(|| batch.clone()),
    };
    let grouped = blocking(move || batch.map_or(Ok(None), |it| columns.group_on_device(&it)));
    if let Some(portion) = grouped.await?? {
        return Ok(stream::iter([Ok(Arrival::Grouped(portion))]).boxed());
    }
    let (count, step) =
        (rows.len(), rows.len().div_ceil(rows.bytes().div_ceil(portion_bytes).max(1)));
    let slices =
        (0..count).step_by(step).map(move |start| rows.slice(start..count.min(start + step)));
    let batches = stream::iter(slices).then(|slice| on_host(vec![slice]));
    Ok(batches.map_ok(|it| stream::iter(it).map(Arrival::Ungrouped).map(Ok)).try_flatten().boxed())
}

/// The next batches, until they have `enough` bytes or a grouped portion follows them.
async fn next_portion(
    mut arrivals: Arrivals,
    enough: usize,
) -> Result<Option<((Vec<RecordBatch>, Option<Portion>), Arrivals)>> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while bytes < enough {
        match arrivals.try_next().await? {
            Some(Arrival::Ungrouped(batch)) => {
                bytes += bytes_of_rows(&batch);
                batches.push(batch);
            }
            Some(Arrival::Grouped(portion)) => {
                return Ok(Some(((batches, Some(portion)), arrivals)));
            }
            None => break,
        }
    }
    Ok((!batches.is_empty()).then_some(((batches, None), arrivals)))
}
