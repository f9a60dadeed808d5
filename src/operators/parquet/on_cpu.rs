//! Decodes with the stock scan the columns and row groups that the GPU does not decode.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::exec_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::listing::RowGroup;
use super::stock::{StockScan, panicked};
use crate::columns::{ColumnEncoding, batch_of, nameless};
use crate::error::Error;
use crate::tasks::join;

/// Reads `columns` of the selected rows of one row group.
pub fn read(
    stock: &StockScan,
    row_group: &RowGroup,
    columns: &[usize],
    context: &Arc<TaskContext>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let RowGroup { file, index, mask, .. } = row_group;
    let batches = stock.read_exactly(
        file.selecting(*index, mask.as_ref()),
        columns,
        row_group.selected_rows(),
        context,
    );
    let batches = AssertUnwindSafe(stream::iter([batches]).try_flatten()).catch_unwind();
    let blame = blame(stock, row_group, columns);
    batches.map(move |batch| batch.unwrap_or_else(panicked).map_err(&blame)).boxed()
}

/// Names the file and the columns in an error.
fn blame(
    stock: &StockScan,
    row_group: &RowGroup,
    columns: &[usize],
) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
    let names: Vec<_> = columns.iter().map(|column| &*stock.projection()[*column].alias).collect();
    let (file, column) = (row_group.file.listed.path().to_string(), names.join(" or "));
    move |cause| {
        let cause = cause.strip_backtrace();
        Error::BadFile { file: file.clone(), column: column.clone(), cause }.into()
    }
}

/// Reads `columns` of all `row_groups`, selected or not, flattened for upload, on one task for each row group.
pub async fn read_flat(
    stock: &StockScan,
    row_groups: &[RowGroup],
    columns: &[usize],
    context: &Arc<TaskContext>,
) -> Result<Vec<RecordBatch>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let tasks = row_groups.iter().map(|row_group| {
        let unmasked = RowGroup { mask: None, ..row_group.clone() };
        let batches = read(stock, &unmasked, columns, context).map(|batch| flatten(&batch?));
        let task = SpawnedTask::spawn(batches.try_collect::<Vec<_>>());
        async {
            let batches = join(task).await??;
            match batches.iter().map(RecordBatch::num_rows).sum::<usize>() {
                rows if rows == row_group.rows => Ok(batches),
                rows => exec_err!("it has {rows} rows, not {}", row_group.rows)
                    .map_err(blame(stock, row_group, columns)),
            }
        }
    });
    Ok(try_join_all(tasks).await?.concat())
}

fn flatten(batch: &RecordBatch) -> Result<RecordBatch> {
    let flatten =
        |array: &ArrayRef| Ok(ColumnEncoding::payload(array.data_type())?.flatten(array)?);
    let columns = batch.columns().iter().map(flatten).collect::<Result<Vec<_>>>()?;
    let schema = nameless(columns.iter().map(|array| array.data_type().clone()));
    Ok(batch_of(&schema, batch.num_rows(), columns)?)
}
