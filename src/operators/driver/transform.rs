//! Drives an operator that maps batches to batches, in their order.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::batch::{Batch, BatchStream, replayed};
use super::partition::Driver;
use crate::tasks::in_place;

pub trait Transform: Send + Sync + 'static {
    /// The part of one call of [`Self::on_gpu`] that `batch` fills. Small batches share a call.
    fn share(&self, _batch: &Batch) -> Result<f64> {
        Ok(1.0)
    }

    /// Whether [`Self::on_gpu`] may wait for the device, and so needs a thread that may block.
    fn waits(&self, _input: &[Batch]) -> bool {
        true
    }

    /// Returns `None` if these rows are the CPU's to do. The input is borrowed, so that the CPU can also take
    /// over after an error that allows it.
    fn on_gpu(&self, input: &[Batch]) -> crate::Result<Option<Vec<Batch>>>;

    fn on_cpu(&self, input: RecordBatch) -> Result<HostBatches>;
}

/// The batches that the CPU makes of one input batch. Each is made only when it is wanted.
pub type HostBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub fn just(batch: RecordBatch) -> HostBatches {
    Box::new(std::iter::once(Ok(batch)))
}

impl Driver {
    pub fn transform(&self, input: BatchStream, transform: Arc<dyn Transform>) -> BatchStream {
        let driver = Arc::new(self.clone());
        let next = move |mut input: BatchStream| {
            let (driver, transform) = (Arc::clone(&driver), Arc::clone(&transform));
            async move {
                let (mut batches, mut filled) = (Vec::new(), 0.0);
                while filled < 1.0
                    && let Some(batch) = input.try_next().await?
                {
                    filled += transform.share(&batch)?;
                    batches.push(batch);
                }
                if batches.is_empty() {
                    return Result::<_>::Ok(None);
                }
                Ok(Some((driver.apply(transform, batches).await?, input)))
            }
        };
        stream::try_unfold(input.fuse().boxed(), next).try_flatten().boxed()
    }

    async fn apply(&self, transform: Arc<dyn Transform>, input: Vec<Batch>) -> Result<BatchStream> {
        let (waits, on_gpu) = (transform.waits(&input), Arc::clone(&transform));
        let attempt = move || (on_gpu.on_gpu(&input), input);
        let (outcome, input) = if waits { in_place(attempt).await? } else { attempt() };
        match outcome {
            Ok(Some(output)) => return Ok(replayed(output)),
            Ok(None) => {}
            // A lack of memory passes with this batch, and is no reason to leave the GPU.
            Err(reason) if reason.allows_fallback() => {}
            Err(error) => return Err(error.into()),
        }
        let on_host = self.download(replayed(input));
        let outputs = on_host.map(move |batch| transform.on_cpu(batch?).map(stream::iter));
        Ok(outputs.try_flatten().map_ok(Batch::Host).boxed())
    }
}
