//! Brings all partitions of an input to the device, each on a task of its own.

use std::pin::pin;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExpr;
use futures::future::{Either, select, try_join_all};
use futures::{StreamExt, stream};
use tokio::sync::SetOnce;

use super::batch::{Batch, BatchStream};
use super::host::reserve;
use super::metrics::GpuMetrics;
use crate::error::Error;
use crate::exec::{DeviceBatch, Shard, SinkState, Uploader};
use crate::operators::top_k::TopKFilter;
use crate::tasks::{blocking, in_place, join, spawn};

/// What the partitions' tasks share.
pub struct Loader {
    pub sink: Arc<SinkState>,
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub filter: Option<Arc<TopKFilter>>,
    pub metrics: GpuMetrics,
    /// The first task that finds the GPU unable to go on sets this, which stops the others.
    pub obstacle: SetOnce<Error>,
}

impl Loader {
    /// Returns what is left of each input, which is nothing unless there is an obstacle. Every row
    /// that can be in the result is then either in the sink or in one of these.
    pub async fn load(
        self: &Arc<Self>,
        inputs: Vec<BatchStream>,
        memory: &MemoryReservation,
    ) -> Result<Vec<BatchStream>> {
        let tasks = inputs.into_iter().enumerate().map(|(source, input)| {
            let task = spawn(Arc::clone(self).feed(source, input, memory.new_empty()));
            async { join(task).await? }
        });
        try_join_all(tasks).await
    }

    async fn feed(
        self: Arc<Self>,
        source: usize,
        input: BatchStream,
        memory: MemoryReservation,
    ) -> Result<BatchStream> {
        let mut input = input.fuse();
        let mut uploader = Uploader::new(Arc::clone(self.sink.shard_for(source, 0)), source);
        let (mut rows_taken, mut stranded) = (0, None);
        // The obstacle comes first, so it wins over an input that is always ready.
        while let Either::Right((next, _)) = select(pin!(self.obstacle.wait()), input.next()).await
        {
            let next = next.transpose()?;
            rows_taken += next.as_ref().map_or(0, Batch::rows);
            match next {
                Some(Batch::Host(batch)) => {
                    let keys = self
                        .keys
                        .iter()
                        .map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
                    uploader.push(&batch, &keys.collect::<Result<Vec<_>>>()?)?;
                    if uploader.host_bytes() > memory.size() {
                        self.note(reserve(&memory, uploader.host_bytes()))?;
                    }
                }
                Some(Batch::Device(rows)) => {
                    // A source's rows keep their order, whichever way they come.
                    uploader =
                        self.advance_while(uploader, |uploader| !uploader.is_empty()).await?;
                    let (loader, shard) = (Arc::clone(&self), Arc::clone(&uploader.shard));
                    stranded = in_place(move || loader.receive(&shard, source, rows)).await??;
                }
                None if uploader.is_empty() => break,
                None => uploader = self.advance(uploader).await?,
            }
            uploader = self.advance_while(uploader, Uploader::is_full).await?;

            let shard = self.sink.shard_for(source, rows_taken);
            if !Arc::ptr_eq(shard, &uploader.shard) {
                uploader = self.advance_while(uploader, |uploader| !uploader.is_empty()).await?;
                if uploader.is_empty() {
                    uploader = Uploader::new(Arc::clone(shard), source);
                }
            }
        }
        let unsent = uploader.into_batches()?.into_iter().map(Batch::Host).chain(stranded);
        Ok(stream::iter(unsent.map(Ok)).chain(input).boxed())
    }

    async fn advance_while(
        self: &Arc<Self>,
        mut uploader: Uploader,
        is_due: fn(&Uploader) -> bool,
    ) -> Result<Uploader> {
        while is_due(&uploader) && !self.obstacle.initialized() {
            uploader = self.advance(uploader).await?;
        }
        Ok(uploader)
    }

    async fn advance(self: &Arc<Self>, mut uploader: Uploader) -> Result<Uploader> {
        let loader = Arc::clone(self);
        let send = move || {
            let (shard, more_to_come) = (Arc::clone(&uploader.shard), uploader.is_full());
            let sent = loader.metrics.count(&shard.stream, || {
                uploader.advance()?;
                if more_to_come { shard.compact() } else { Ok(()) }
            });
            loader.note(sent)?;
            loader.publish_bound(&shard).map(|()| uploader)
        };
        blocking(send).await?
    }

    /// Gives `rows` back if the shard does not take them. Waits for the device.
    fn receive(&self, shard: &Shard, source: usize, rows: DeviceBatch) -> Result<Option<Batch>> {
        if self.obstacle.initialized() || self.note(shard.receive(source, &rows))?.is_none() {
            return Ok(Some(Batch::Device(rows)));
        }
        drop(rows);
        self.note(self.metrics.count(&shard.stream, || shard.compact_when_due()))?;
        self.publish_bound(shard).map(|()| None)
    }

    fn publish_bound(&self, shard: &Shard) -> Result<()> {
        match (&self.filter, shard.bound()) {
            (Some(filter), Some(bound)) => filter.publish(&bound),
            _ => Ok(()),
        }
    }

    /// Keeps an error that the CPU can make up for as the obstacle, and passes on any other.
    pub fn note<T>(&self, outcome: crate::Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.allows_fallback() => {
                let _ = self.obstacle.set(error); // The first one is reason enough.
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}
