//! Downloads device batches at the link's rate: at the end of a region, or for the CPU to redo them.

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::batch::{Batch, BatchStream};
use super::partition::Driver;
use super::threads::stream_batches;
use crate::tasks::blocking;

impl Driver {
    /// Turns the device batches of `input` into host batches.
    pub fn download(&self, input: BatchStream) -> BoxStream<'static, Result<RecordBatch>> {
        let batch_rows = self.batch_rows();
        let to_host = move |batch| async move {
            let Batch::Device(rows) = batch else { return Ok(batch.into_host(batch_rows).boxed()) };
            match blocking(move || (rows.download(batch_rows), rows)).await? {
                (Ok(download), _) => Ok(stream_batches(download).boxed()),
                (Err(error), rows) if error.allows_fallback() => {
                    Ok(Batch::Device(rows).into_host(batch_rows).boxed())
                }
                (Err(error), _) => Result::<_>::Err(error.into()),
            }
        };
        input.and_then(to_host).try_flatten().boxed()
    }
}
