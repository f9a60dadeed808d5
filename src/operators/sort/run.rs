//! One output partition of a `GpuSortExec`:
//!
//! 1. Open the device.
//! 2. Load all input partitions at once, while they are still being produced.
//! 3. Sort, and reserve all that the output needs.
//! 4. Download the rows, or hand them to the next GPU operator.
//!
//! If the device is missing or full at any point before step 4, the stock sort takes over.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::RecordOutput;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::SetOnce;

use super::{GpuSortExec, Sort};
use crate::error::Error;
use crate::operators::chunks::{self, Chunk, Chunks, Destination};
use crate::operators::fallback::replay;
use crate::operators::load::{Loader, reserve};
use crate::operators::metrics::GpuMetrics;
use crate::operators::refusal;
use crate::operators::tasks::{blocking, stream_batches};
use crate::pipeline::{Handover, SortJob};

struct Run {
    exec: GpuSortExec,
    context: Arc<TaskContext>,
    destination: Destination,
    metrics: GpuMetrics,
}

impl GpuSortExec {
    pub(in crate::operators) fn execute_chunks(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        destination: Destination,
    ) -> Result<Chunks> {
        if self.sort.fetch == Some(0) {
            return Ok(stream::empty().boxed());
        }
        let sources = match self.sort.merged {
            true => 0..self.input.output_partitioning().partition_count(),
            false => partition..partition + 1,
        };
        let wanted =
            if self.plan.takes_handovers() { Destination::Device } else { Destination::Host };
        let inputs = sources.map(|source| chunks::execute(&self.input, source, context, wanted));
        let inputs = inputs.collect::<Result<_>>()?;

        let metrics = GpuMetrics::new(&self.metrics, partition);
        let baseline = metrics.baseline.clone();
        let run = Run { exec: self.clone(), context: Arc::clone(context), destination, metrics };
        let output = stream::once(run.start(inputs)).try_flatten();
        let counted = output.inspect_ok(move |chunk| match chunk {
            Chunk::Host(batch) => drop(batch.record_output(&baseline)),
            Chunk::Device(rows) => baseline.record_output(rows.rows()),
        });
        Ok(counted.boxed())
    }
}

impl Run {
    async fn start(self, inputs: Vec<Chunks>) -> Result<Chunks> {
        let (plan, settings) = (Arc::clone(&self.exec.plan), self.exec.settings);
        let job =
            match blocking(move || SortJob::start(plan, settings.resources, settings.chunk_rows))
                .await?
            {
                Ok(job) => job,
                Err(reason) if reason.allows_fallback() => {
                    return self.move_to_cpu(&reason, Vec::new(), inputs);
                }
                Err(error) => return Err(error.into()),
            };
        let loader = Arc::new(Loader {
            job,
            keys: self.exec.sort.keys.iter().map(|key| Arc::clone(&key.expr)).collect(),
            filter: self.exec.filter.clone(),
            metrics: self.metrics.clone(),
            obstacle: SetOnce::new(),
        });
        let memory = MemoryConsumer::new(self.exec.name()).register(self.context.memory_pool());
        let unread = loader.load(inputs, &memory).await?;

        if !loader.obstacle.initialized() {
            let (job, metrics) = (Arc::clone(&loader.job), self.metrics.clone());
            let (destination, batch_rows) =
                (self.destination, self.context.session_config().batch_size());
            let finish = move || {
                let finish = || finish(&job, destination, batch_rows, memory, &metrics);
                metrics.measure(&metrics.device_time, &job.stream, finish)
            };
            if let Some(output) = loader.note(blocking(finish).await?)? {
                self.exec.filter.inspect(|filter| filter.finish_partition());
                return Ok(output);
            }
        }
        let reason = loader.obstacle.get().expect("only an obstacle leads here");
        self.move_to_cpu(reason, loader.job.evacuate()?, unread)
    }

    fn move_to_cpu(
        &self,
        reason: &Error,
        on_device: Vec<Handover>,
        unread: Vec<Chunks>,
    ) -> Result<Chunks> {
        let exec = &self.exec;
        if exec.settings.required {
            return Err(refusal(exec.name(), reason));
        }
        self.metrics.cpu_fallbacks.add(1);
        if exec.fell_back.set(reason.to_string()).is_ok() {
            log::warn!("{} moved to the CPU: {reason}", exec.name());
        }
        let mut dynamic_filter = None;
        match &exec.filter {
            Some(filter) if exec.sort.merged && filter.is_untouched() => {
                dynamic_filter = Some(Arc::clone(&filter.shared));
            }
            Some(filter) => filter.finish_partition(),
            None => {}
        }
        let sort = Sort { merged: true, dynamic_filter, ..exec.sort.clone() };
        let stock = sort.on_cpu(replay(exec.input.schema(), on_device, unread)?)?;
        chunks::execute(&stock, 0, &self.context, Destination::Host)
    }
}

/// Steps 3 and 4. Waits for the device.
fn finish(
    job: &SortJob,
    destination: Destination,
    batch_rows: usize,
    memory: MemoryReservation,
    metrics: &GpuMetrics,
) -> crate::Result<Chunks> {
    if destination == Destination::Device {
        return Ok(stream::iter(job.finish_on_device()?.map(Chunk::Device).map(Ok)).boxed());
    }
    let Some(mut download) = job.finish_to_host(batch_rows, |bytes| reserve(&memory, bytes))?
    else {
        return Ok(stream::empty().boxed());
    };
    let (stream, metrics) = (job.stream.clone(), metrics.clone());
    let parcels = std::iter::from_fn(move || {
        let _until_the_end = &memory;
        metrics.measure(&metrics.download_time, &stream, || download.next())
    });
    Ok(stream_batches(parcels).map_ok(Chunk::Host).boxed())
}
