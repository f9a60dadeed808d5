//! One execution of a join, which its partitions share:
//!
//! 1. Collect the build side, and make its hash table. Meanwhile each partition starts its probe side,
//!    so that the link does not stand idle between the two.
//! 2. Each partition joins its probe batches. If the device cannot, the CPU takes the rest of them.
//! 3. The last partition to end gives the build rows that are output without a probe row: the unmatched ones
//!    of an outer or anti join, the matched ones of a semi join, and all of a mark join.

use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::future::{BoxFuture, Shared, ready, select};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::on_cpu::HostBuild;
use super::on_gpu::{DeviceBuild, Probed};
use super::spec::Spec;
use crate::error::Error;
use crate::exec::DeviceBatch;
use crate::operators::driver::{Batch, BatchStream, Consumer, Driver};
use crate::tasks::{blocking, join};

/// Probe rows that do not fit the device's memory are not halved below this many.
const FEWEST_ROWS: usize = 64;

#[derive(Clone)]
pub struct Execution {
    /// The join as the operators on its probe side see it.
    pub consumer: Consumer,
    build: Shared<BoxFuture<'static, Built>>,
}

/// The complete build side, or `None` if it is empty and that makes the join's result empty.
type Built = Result<Option<Arc<Build>>, Arc<DataFusionError>>;

struct Build {
    spec: Arc<Spec>,
    on_gpu: Option<DeviceBuild>,
    /// With a build side on the device, this is made when the CPU first needs it.
    on_cpu: OnceCell<Arc<HostBuild>>,
    partitions: usize,
    unfinished: AtomicUsize,
    /// `NOT IN` depends on these two facts about the probe side.
    has_probe_rows: AtomicBool,
    has_null_key: AtomicBool,
}

impl Execution {
    /// Nothing happens until a partition is polled.
    pub fn new(
        spec: &Arc<Spec>,
        driver: &Driver,
        build_side: BatchStream,
        partitions: usize,
    ) -> Execution {
        let consumer = Consumer::default();
        let build = Build::collect(
            Arc::clone(spec),
            driver.clone(),
            build_side,
            partitions,
            consumer.clone(),
        );
        let build = async { join(SpawnedTask::spawn(build)).await.flatten().map_err(Arc::new) };
        Execution { consumer, build: build.boxed().shared() }
    }

    /// The output of the `driver`'s partition.
    pub fn probe(self, driver: Driver, probe_side: BatchStream) -> BatchStream {
        let start = async move {
            let mut input = probe_side.peekable();
            drop(select(self.build.clone(), pin!(Pin::new(&mut input).peek())).await);
            let Some(build) = self.build.await.map_err(DataFusionError::Shared)? else {
                return Result::<_>::Ok(stream::empty().boxed());
            };
            let last = stream::once(Arc::clone(&build).finish(driver.clone())).try_flatten();
            let partition = Partition { build, driver, input: Some(input.boxed()), pending: None };
            Ok(stream::try_unfold(partition, Partition::step).try_flatten().chain(last).boxed())
        };
        stream::once(start).try_flatten().boxed()
    }
}

impl Build {
    async fn collect(
        spec: Arc<Spec>,
        driver: Driver,
        input: BatchStream,
        partitions: usize,
        consumer: Consumer,
    ) -> Result<Option<Arc<Build>>> {
        // The pool bounds the rows on the host until the stock join counts them.
        let memory = MemoryConsumer::new("GpuHashJoinExec").register(driver.context.memory_pool());
        let counted = input.and_then(|batch| {
            let bytes = match &batch {
                Batch::Host(rows) => get_record_batch_memory_size(rows),
                Batch::Device(_) => 0,
            };
            ready(memory.try_grow(bytes).map(|()| batch))
        });
        let batches: Vec<_> = counted.try_collect().await?;
        if spec.needs_build_rows() && batches.iter().all(|batch| batch.rows() == 0) {
            return Ok(None);
        }
        let mut on_gpu = None;
        if let [Batch::Device(rows)] = &batches[..] {
            let (spec, rows) = (Arc::clone(&spec), rows.clone());
            on_gpu =
                driver.unless_for_cpu(blocking(move || DeviceBuild::new(&spec, &rows)).await?)?;
        }
        let (on_cpu, has_probe_rows, has_null_key) = Default::default();
        let unfinished = AtomicUsize::new(partitions);
        let build =
            Build { spec, on_gpu, on_cpu, partitions, unfinished, has_probe_rows, has_null_key };
        if build.on_gpu.is_none() {
            consumer.end();
            build.on_cpu(&driver, batches).await?;
        }
        Ok(Some(Arc::new(build)))
    }

    /// The build side on the host. Its rows are those on the device, or else `batches`.
    async fn on_cpu(&self, driver: &Driver, batches: Vec<Batch>) -> Result<&Arc<HostBuild>> {
        let make = async || {
            let on_device = self.on_gpu.iter().map(|it| Batch::Device(it.rows.clone()));
            let batches: Vec<_> = on_device.chain(batches).map(Ok).collect();
            let rows = driver.download(stream::iter(batches).boxed()).try_collect().await?;
            HostBuild::new(&self.spec, rows, self.partitions).map(Arc::new)
        };
        self.on_cpu.get_or_try_init(make).await
    }

    fn note_probe_rows(&self, rows: usize, has_null_key: bool) {
        self.has_probe_rows.fetch_or(rows > 0, SeqCst);
        self.has_null_key.fetch_or(has_null_key, SeqCst);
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
                own.on_gpu.as_ref().expect("the rows are somewhere").finish(without_null_keys)
            };
            if let Some(rows) = driver.unless_for_cpu(blocking(finish).await?)? {
                return Ok(stream::iter(rows).map(Batch::Device).map(Ok).boxed());
            }
        }
        let on_cpu = Arc::clone(self.on_cpu(&driver, Vec::new()).await?);
        let matched =
            blocking(move || self.on_gpu.as_ref().map(DeviceBuild::read_matched).transpose())
                .await??;
        Ok(stream::iter(on_cpu.finish(&matched.unwrap_or_default(), without_null_keys)?)
            .map(Ok)
            .boxed())
    }
}

struct Partition {
    build: Arc<Build>,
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
                Some(Batch::Device(batch)) if self.build.on_gpu.is_some() => {
                    let whole = 0..batch.rows();
                    (batch, vec![whole])
                }
                Some(batch) => {
                    if self.build.on_gpu.is_some() {
                        self.driver.leave_gpu(&Error::Unsupported(
                            "its probe rows found no room there".to_string(),
                        ))?;
                    }
                    return self.move_to_cpu(batch, 0).await;
                }
            },
        };
        let rows = parts.pop().expect("a pending batch has parts");
        let (build, own, part) = (Arc::clone(&self.build), batch.clone(), rows.clone());
        let probed =
            blocking(move || build.on_gpu.as_ref().expect("seen above").probe(&own, part)).await?;
        let (middle, mut output) = (rows.start + rows.len() / 2, Vec::new());
        match probed {
            Ok(Probed::Rows(batches, has_null_key)) => {
                self.build.note_probe_rows(rows.len(), has_null_key);
                output = batches;
            }
            Ok(Probed::InParts(smaller)) => parts.extend(smaller.into_iter().rev()),
            Err(error) if error.is_over_limit() && rows.len() > FEWEST_ROWS => {
                parts.extend([middle..rows.end, rows.start..middle]);
            }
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
        let build = Arc::clone(&self.build);
        let rest = self.driver.download(rest.boxed()).map_ok(move |batch: RecordBatch| {
            let skipped = done.min(batch.num_rows());
            done -= skipped;
            let key = build.spec.keys[1].first().filter(|_| build.spec.is_null_aware);
            build.note_probe_rows(
                batch.num_rows(),
                key.is_some_and(|key| batch.column(*key).logical_null_count() > 0),
            );
            Batch::Host(batch.slice(skipped, batch.num_rows() - skipped))
        });
        let on_cpu = self.build.on_cpu(&self.driver, Vec::new()).await?;
        let output =
            on_cpu.probe(self.driver.partition, rest.boxed(), Arc::clone(&self.driver.context))?;
        Ok(Some((output, self)))
    }
}
