//! Brings all partitions of an input to the device, each on a task of its own.

use std::pin::pin;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExpr;
use futures::future::{Either, select, try_join_all};
use futures::{StreamExt, stream};
use tokio::sync::SetOnce;

use super::chunks::{Chunk, Chunks};
use super::metrics::GpuMetrics;
use super::tasks::{blocking, join};
use super::top_k_filter::TopKFilter;
use crate::error::Error;
use crate::pipeline::{Handover, Intake, Job};

/// What the partitions' tasks share.
pub struct Loader {
    pub job: Arc<Job>,
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub filter: Option<Arc<TopKFilter>>,
    pub metrics: GpuMetrics,
    /// Set by the first task that finds the GPU unable to go on. It stops the others.
    pub obstacle: SetOnce<Error>,
}

impl Loader {
    /// Returns what is left of each input, which is nothing unless there is an obstacle. Every row
    /// that can be in the result is then either in the job or in one of these.
    pub async fn load(
        self: &Arc<Self>,
        inputs: Vec<Chunks>,
        memory: &MemoryReservation,
    ) -> Result<Vec<Chunks>> {
        let tasks = inputs.into_iter().enumerate().map(|(source, input)| {
            let task = SpawnedTask::spawn(Arc::clone(self).feed(source, input, memory.new_empty()));
            async { join(task).await? }
        });
        try_join_all(tasks).await
    }

    async fn feed(
        self: Arc<Self>,
        source: usize,
        input: Chunks,
        memory: MemoryReservation,
    ) -> Result<Chunks> {
        let mut input = input.fuse();
        let mut intake = Intake::new(Arc::clone(&self.job), source);
        let mut stranded = None;
        // The obstacle comes first, so it wins over an input that is always ready.
        while let Either::Right((chunk, _)) = select(pin!(self.obstacle.wait()), input.next()).await
        {
            match chunk.transpose()? {
                Some(Chunk::Host(batch)) => {
                    let keys = self
                        .keys
                        .iter()
                        .map(|key| key.evaluate(&batch)?.into_array(batch.num_rows()));
                    intake.push(&batch, &keys.collect::<Result<Vec<_>>>()?)?;
                    if intake.host_bytes() > memory.size() {
                        self.note(reserve(&memory, intake.host_bytes()))?;
                    }
                }
                Some(Chunk::Device(rows)) => {
                    // A source's rows keep their order, whichever way they come.
                    while !intake.is_empty() && !self.obstacle.initialized() {
                        intake = self.advance(intake).await?;
                    }
                    let loader = Arc::clone(&self);
                    stranded = blocking(move || loader.receive(source, rows)).await??;
                }
                None if intake.is_empty() => break,
                None => intake = self.advance(intake).await?,
            }
            while intake.is_full() && !self.obstacle.initialized() {
                intake = self.advance(intake).await?;
            }
        }
        let unsent = intake.into_batches()?.into_iter().map(Chunk::Host).chain(stranded);
        Ok(stream::iter(unsent.map(Ok)).chain(input).boxed())
    }

    async fn advance(self: &Arc<Self>, mut intake: Intake) -> Result<Intake> {
        let loader = Arc::clone(self);
        let send = move || {
            let Loader { job, metrics, .. } = &*loader;
            let more_to_come = intake.is_full();
            let sent = metrics.count(&job.stream, || {
                intake.advance()?;
                if more_to_come { job.shed() } else { Ok(()) }
            });
            loader.note(sent)?;
            loader.publish_bound().map(|()| intake)
        };
        blocking(send).await?
    }

    /// Gives `rows` back if the job does not take them. Waits for the device.
    fn receive(&self, source: usize, rows: Handover) -> Result<Option<Chunk>> {
        let Loader { job, metrics, .. } = self;
        if self.obstacle.initialized() || self.note(job.receive(source, &rows))?.is_none() {
            return Ok(Some(Chunk::Device(rows)));
        }
        drop(rows);
        if job.is_due_to_shed() {
            self.note(metrics.count(&job.stream, || job.shed()))?;
        }
        self.publish_bound().map(|()| None)
    }

    fn publish_bound(&self) -> Result<()> {
        match (&self.filter, self.job.bound()) {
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

/// Counts `bytes` of host buffers against DataFusion's pool.
pub fn reserve(memory: &MemoryReservation, bytes: usize) -> crate::Result<()> {
    memory.try_resize(bytes).map_err(|_| {
        let bytes = crate::error::Bytes(bytes);
        Error::Unsupported(format!(
            "DataFusion's memory pool has no {bytes} left for its transfers"
        ))
    })
}
