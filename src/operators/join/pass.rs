//! One pass of a join, in which probe rows stream past a build side that is held whole:
//!
//! 1. Each partition joins its probe batches. If the device cannot, the CPU takes the rest of them.
//! 2. The last partition to end gives the build rows that are output without a probe row: the unmatched ones
//!    of an outer or anti join, the matched ones of a semi join, and all of a mark join.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::on_cpu::HostBuild;
use super::on_gpu::Probed;
use super::replicas::Replicas;
use super::spec::Spec;
use crate::error::Error;
use crate::exec::DeviceBatch;
use crate::operators::driver::{Batch, BatchStream, Driver, replayed};
use crate::tasks::{blocking, in_place};

pub struct Pass {
    spec: Arc<Spec>,
    on_gpu: Option<Replicas>,
    /// With a build side on the device, this is made when the CPU first needs it.
    on_cpu: OnceCell<Arc<HostBuild>>,
    partitions: usize,
    unfinished: AtomicUsize,
    /// `NOT IN` depends on these two facts about the probe side.
    has_probe_rows: AtomicBool,
    has_null_key: AtomicBool,
}

impl Pass {
    /// A pass whose probe side has so many `partitions`.
    pub fn on_gpu(build: Replicas, partitions: usize) -> Arc<Pass> {
        Pass::new(Arc::clone(&build.first.spec), Some(build), partitions)
    }

    /// Like [`Self::on_gpu`], for a build side that the device cannot take.
    pub async fn on_cpu(
        spec: &Arc<Spec>,
        build_side: BatchStream,
        driver: &Driver,
        partitions: usize,
    ) -> Result<Arc<Pass>> {
        let pass = Pass::new(Arc::clone(spec), None, partitions);
        pass.host_build(driver, build_side).await?;
        Ok(pass)
    }

    fn new(spec: Arc<Spec>, on_gpu: Option<Replicas>, partitions: usize) -> Arc<Pass> {
        let (on_cpu, has_probe_rows, has_null_key) = Default::default();
        let unfinished = AtomicUsize::new(partitions);
        Arc::new(Pass {
            spec,
            on_gpu,
            on_cpu,
            partitions,
            unfinished,
            has_probe_rows,
            has_null_key,
        })
    }

    /// The output of the `driver`'s partition.
    pub fn probe(self: Arc<Self>, driver: Driver, probe_side: BatchStream) -> BatchStream {
        let last = stream::once(Arc::clone(&self).finish(driver.clone())).try_flatten();
        let partition = Partition { pass: self, driver, input: Some(probe_side), pending: None };
        stream::try_unfold(partition, Partition::step).try_flatten().chain(last).boxed()
    }

    /// Tells the pass of probe rows, which may be those of another pass of the same join.
    pub fn note_probe_rows(&self, rows: usize, has_null_key: bool) {
        self.has_probe_rows.fetch_or(rows > 0, SeqCst);
        self.has_null_key.fetch_or(has_null_key, SeqCst);
    }

    /// The build side on the host. Its rows are those on the device, or else `batches`.
    async fn host_build(&self, driver: &Driver, batches: BatchStream) -> Result<&Arc<HostBuild>> {
        let make = async || {
            let on_device = self.on_gpu.as_ref().map(|it| Ok(Batch::Device(it.first.rows.clone())));
            // The pool bounds the rows on the host until the stock join counts them.
            let memory = MemoryConsumer::new(driver.name).register(driver.context.memory_pool());
            let count =
                |rows| ready(memory.try_grow(get_record_batch_memory_size(&rows)).map(|()| rows));
            let rows = driver.download(stream::iter(on_device).chain(batches).boxed());
            let rows = rows.and_then(count).try_collect().await?;
            HostBuild::new(&self.spec, rows, self.partitions).map(Arc::new)
        };
        self.on_cpu.get_or_try_init(make).await
    }

    /// Ends one partition.
    async fn finish(self: Arc<Self>, driver: Driver) -> Result<BatchStream> {
        let is_last = self.unfinished.fetch_sub(1, SeqCst) == 1;
        if !is_last || self.has_null_key.load(SeqCst) {
            return Ok(stream::empty().boxed());
        }
        let without_null_keys = self.spec.is_null_aware && self.has_probe_rows.load(SeqCst);
        if !self.on_cpu.initialized() {
            let own = Arc::clone(&self);
            let finish = move || {
                own.on_gpu.as_ref().expect("the rows are somewhere").first.finish(without_null_keys)
            };
            if let Some(rows) = driver.unless_for_cpu(in_place(finish).await?)? {
                return Ok(stream::iter(rows).map(Batch::Device).map(Ok).boxed());
            }
        }
        let on_cpu = Arc::clone(self.host_build(&driver, stream::empty().boxed()).await?);
        let read = move || self.on_gpu.as_ref().map(|it| it.first.read_matched()).transpose();
        let matched = blocking(read).await??.unwrap_or_default();
        Ok(replayed(on_cpu.finish(&matched, without_null_keys)?))
    }
}

struct Partition {
    pass: Arc<Pass>,
    driver: Driver,
    /// The probe side, until it ends or goes to the CPU.
    input: Option<BatchStream>,
    /// A batch, and the parts of it that are still to be joined, the next one last.
    pending: Option<(DeviceBatch, Vec<Range<usize>>)>,
}

impl Partition {
    /// Gives the output of the next probe rows.
    async fn step(mut self) -> Result<Option<(BatchStream, Partition)>> {
        let Some(input) = &mut self.input else { return Ok(None) };
        let (batch, mut parts) = match self.pending.take() {
            Some(pending) => pending,
            None => match input.try_next().await? {
                None => return Ok(None),
                Some(batch) if batch.rows() == 0 => {
                    return Ok(Some((stream::empty().boxed(), self)));
                }
                Some(Batch::Device(batch)) if self.pass.on_gpu.is_some() => {
                    let whole = 0..batch.rows();
                    (batch, vec![whole])
                }
                Some(batch) => {
                    if self.pass.on_gpu.is_some() {
                        self.driver.leave_gpu(&Error::Unsupported(
                            "its probe rows found no room there".to_string(),
                        ))?;
                    }
                    return self.move_to_cpu(batch, 0).await;
                }
            },
        };
        let rows = parts.pop().expect("a pending batch has parts");
        let (pass, own, part) = (Arc::clone(&self.pass), batch.clone(), rows.clone());
        let is_late =
            self.driver.consumer.as_ref().is_some_and(|it| it.gathers_late && !it.has_ended());
        let probed =
            in_place(move || pass.on_gpu.as_ref().expect("seen above").probe(&own, part, is_late))
                .await?;
        let mut output = Vec::new();
        match probed {
            Ok(Probed::Rows(batches, has_null_key)) => {
                self.pass.note_probe_rows(rows.len(), has_null_key);
                output = batches;
            }
            Ok(Probed::InParts(smaller)) => parts.extend(smaller.into_iter().rev()),
            Err(error) => {
                self.driver.unless_for_cpu::<()>(Err(error))?;
                return self.move_to_cpu(Batch::Device(batch), rows.start).await;
            }
        }
        self.pending = (!parts.is_empty()).then_some((batch, parts));
        Ok(Some((stream::iter(output).map(Batch::Device).map(Ok).boxed(), self)))
    }

    /// Leaves to the CPU the rows of `batch` after the first `done`, and all that follow.
    async fn move_to_cpu(
        mut self,
        batch: Batch,
        mut done: usize,
    ) -> Result<Option<(BatchStream, Partition)>> {
        let rest = stream::iter([Ok(batch)]).chain(self.input.take().expect("it has not ended"));
        let pass = Arc::clone(&self.pass);
        let rest = self.driver.download(rest.boxed()).map_ok(move |batch: RecordBatch| {
            let skipped = done.min(batch.num_rows());
            done -= skipped;
            let key = pass.spec.keys[1].first().filter(|_| pass.spec.is_null_aware);
            pass.note_probe_rows(
                batch.num_rows(),
                key.is_some_and(|key| batch.column(*key).logical_null_count() > 0),
            );
            Batch::Host(batch.slice(skipped, batch.num_rows() - skipped))
        });
        let on_cpu = self.pass.host_build(&self.driver, stream::empty().boxed()).await?;
        let output =
            on_cpu.probe(self.driver.partition, rest.boxed(), Arc::clone(&self.driver.context))?;
        Ok(Some((output, self)))
    }
}
