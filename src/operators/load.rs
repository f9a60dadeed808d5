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
use super::host::reserve;
use super::metrics::GpuMetrics;
use super::top_k_filter::TopKFilter;
use crate::error::Error;
use crate::pipeline::{Handover, Intake, Job, Team};
use crate::tasks::{blocking, join};

/// What the partitions' tasks share.
pub struct Loader {
    pub team: Arc<Team>,
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub filter: Option<Arc<TopKFilter>>,
    pub metrics: GpuMetrics,
    /// Set by the first task that finds the GPU unable to go on. It stops the others.
    pub obstacle: SetOnce<Error>,
}

impl Loader {
    /// Returns what is left of each input, which is nothing unless there is an obstacle. Every row
    /// that can be in the result is then either in the team or in one of these.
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
        let mut intake = Intake::new(Arc::clone(self.team.job_for(source, 0)), source);
        let (mut rows_taken, mut stranded) = (0, None);
        // The obstacle comes first, so it wins over an input that is always ready.
        while let Either::Right((chunk, _)) = select(pin!(self.obstacle.wait()), input.next()).await
        {
            let chunk = chunk.transpose()?;
            rows_taken += chunk.as_ref().map_or(0, Chunk::rows);
            match chunk {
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
                    intake = self.advance_while(intake, |intake| !intake.is_empty()).await?;
                    let (loader, job) = (Arc::clone(&self), Arc::clone(&intake.job));
                    stranded = blocking(move || loader.receive(&job, source, rows)).await??;
                }
                None if intake.is_empty() => break,
                None => intake = self.advance(intake).await?,
            }
            intake = self.advance_while(intake, Intake::is_full).await?;

            let job = self.team.job_for(source, rows_taken);
            if !Arc::ptr_eq(job, &intake.job) {
                intake = self.advance_while(intake, |intake| !intake.is_empty()).await?;
                if intake.is_empty() {
                    intake = Intake::new(Arc::clone(job), source);
                }
            }
        }
        let unsent = intake.into_batches()?.into_iter().map(Chunk::Host).chain(stranded);
        Ok(stream::iter(unsent.map(Ok)).chain(input).boxed())
    }

    async fn advance_while(
        self: &Arc<Self>,
        mut intake: Intake,
        is_due: fn(&Intake) -> bool,
    ) -> Result<Intake> {
        while is_due(&intake) && !self.obstacle.initialized() {
            intake = self.advance(intake).await?;
        }
        Ok(intake)
    }

    async fn advance(self: &Arc<Self>, mut intake: Intake) -> Result<Intake> {
        let loader = Arc::clone(self);
        let send = move || {
            let (job, more_to_come) = (Arc::clone(&intake.job), intake.is_full());
            let sent = loader.metrics.count(&job.stream, || {
                intake.advance()?;
                if more_to_come { job.shed() } else { Ok(()) }
            });
            loader.note(sent)?;
            loader.publish_bound(&job).map(|()| intake)
        };
        blocking(send).await?
    }

    /// Gives `rows` back if the job does not take them. Waits for the device.
    fn receive(&self, job: &Job, source: usize, rows: Handover) -> Result<Option<Chunk>> {
        if self.obstacle.initialized() || self.note(job.receive(source, &rows))?.is_none() {
            return Ok(Some(Chunk::Device(rows)));
        }
        drop(rows);
        self.note(self.metrics.count(&job.stream, || job.shed_when_due()))?;
        self.publish_bound(job).map(|()| None)
    }

    fn publish_bound(&self, job: &Job) -> Result<()> {
        match (&self.filter, job.bound()) {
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
