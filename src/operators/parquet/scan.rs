//! One execution of a Parquet scan, which its partitions share:
//!
//! 1. Read the footers, and prune.
//! 2. Decide whether what is left is worth the GPU, and only then open the device.
//! 3. Read batches of row groups, a few at a time over all partitions, each on a task of its own.
//!
//! Files can be read again, so a batch that the device has no room for comes from the stock scan
//! instead, in its place. So do all that follow, and all that are asked for once the consumer has
//! moved to the CPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use futures::future::{join, try_join_all};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{OnceCell, Semaphore};

use super::allowance::{Allowance, Grant};
use super::batches::{Batch, cut};
use super::listing::{RowGroup, list_row_groups};
use super::prune::Pruner;
use super::survey::{Advice, Survey};
use super::{GpuParquetExec, on_cpu};
use crate::columns::Carriers;
use crate::device::MAX_ROWS;
use crate::error::Error;
use crate::operators::Timeline;
use crate::operators::chunks::{Chunk, Chunks, Demand};
use crate::operators::host::reserve;
use crate::operators::tasks::{self, blocking};
use crate::pipeline::Handover;
use crate::pipeline::scan::{Fetched, ScanShape, Scanner};

pub struct Scan {
    plan: GpuParquetExec,
    context: Arc<TaskContext>,
    /// The row groups of each partition that pruning has left, in order.
    partitions: Vec<Vec<RowGroup>>,
    /// Those of them that a top-k needs.
    narrowed: OnceCell<Vec<Vec<RowGroup>>>,
    scanner: Scanner,
    shape: ScanShape,
    /// One for each batch that may be under way.
    turns: Semaphore,
    allowance: Allowance,
    has_left_gpu: AtomicBool,
    _slabs: MemoryReservation,
}

/// All the wanted rows of some row groups, in order.
pub struct Portion {
    pub row_groups: Vec<RowGroup>,
    /// One device chunk if it `is_on_device`. Otherwise nothing is read until they are polled.
    pub chunks: Chunks,
    pub is_on_device: bool,
}

/// Some of the scan's columns.
struct Projection {
    columns: Vec<usize>,
    carriers: Arc<Carriers>,
}

impl Scan {
    /// Steps 1 and 2. `None` if the stock scan should do all the work.
    pub(super) async fn start(
        plan: GpuParquetExec,
        context: Arc<TaskContext>,
    ) -> Result<Option<Arc<Scan>>> {
        let (metrics, resources) = (Arc::clone(&plan.metrics), plan.settings.resources);
        let started = Instant::now();
        let pruner = Pruner { stock: &plan.stock, metrics: &metrics.pruning };
        let shared_on = plan.policy.shares.then_some(resources.device);
        let partitions = list_row_groups(&pruner, shared_on, &context).await?;
        metrics.pruning.metadata_load_time.add_elapsed(started);

        let survey = Survey::of(partitions.iter().flatten(), &plan.all_columns());
        let advice = Advice::new(&survey, &plan.settings)?;
        let estimate = plan.policy.weighs.then(|| advice.estimate(survey.rows));
        let objection = match estimate.filter(|estimate| !estimate.favours_gpu()) {
            _ if survey.values == 0 => {
                Some("there is nothing that the GPU could decode".to_string())
            }
            estimate => estimate.map(|estimate| estimate.as_objection()),
        };
        if let Some(objection) = objection {
            metrics.left_gpu.get_or_init(|| objection);
            return Ok(None);
        }

        let (shape, seconds) = advice.shape(&resources);
        metrics.gpu.predict(seconds);
        let slabs = MemoryConsumer::new(plan.name()).register(context.memory_pool());
        let slab_bytes = (shape.readers + shape.transfers) * shape.transfer_bytes;
        let session = Arc::clone(&context);
        let open = move || {
            reserve(&slabs, slab_bytes.min(survey.upload_bytes))?;
            let scanner = Scanner::open(resources, shape)?;
            let track = Timeline::follow(&session, "GpuParquetExec", started, scanner.stream())?;
            track.inspect(|track| track.predict([seconds, 0.0, 0.0], false));
            crate::Result::<_>::Ok((scanner, slabs))
        };
        let (scanner, _slabs) = match blocking(open).await? {
            Ok(opened) => opened,
            Err(reason) if reason.allows_fallback() => {
                metrics.left_gpu.get_or_init(|| reason.to_string());
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        let (turns, has_left_gpu) = (Semaphore::new(shape.streams), AtomicBool::new(false));
        let scan = Scan {
            plan,
            context,
            partitions,
            narrowed: OnceCell::new(),
            allowance: Allowance::within(scanner.stream().memory_limit()),
            scanner,
            shape,
            turns,
            has_left_gpu,
            _slabs,
        };
        Ok(Some(Arc::new(scan)))
    }

    /// The row groups that each partition is to give. Below a top-k, the first to ask reads the keys.
    pub async fn wanted(self: &Arc<Self>, demand: &Demand) -> Result<&[Vec<RowGroup>]> {
        let Some(top_k) = &self.plan.top_k else { return Ok(&self.partitions) };
        let narrow = async || {
            let count = |partitions: &[Vec<RowGroup>]| partitions.iter().flatten().count();
            let kept = top_k.narrow(self, &self.plan, self.partitions.clone(), demand).await?;
            self.plan.metrics.pruned_by_top_k.add(count(&self.partitions) - count(&kept));
            Result::<_>::Ok(kept)
        };
        Ok(self.narrowed.get_or_try_init(narrow).await?)
    }

    /// These of the scan's columns, for those of `row_groups` that a dynamic filter does not rule
    /// out meanwhile. A reader that pauses holds only the few portions that are ahead of it.
    pub fn read(
        self: &Arc<Self>,
        row_groups: &[RowGroup],
        columns: Vec<usize>,
        demand: Demand,
    ) -> Result<BoxStream<'static, Result<Portion>>> {
        let most_rows = self.plan.settings.chunk_rows.unwrap_or(MAX_ROWS);
        let batches = cut(row_groups, &columns, self.shape.batch_bytes, most_rows);
        let carriers = Arc::new(Carriers::new(Arc::new(self.plan.schema().project(&columns)?))?);
        let (scan, projection) = (Arc::clone(self), Arc::new(Projection { columns, carriers }));
        // In order, so that no batch waits for memory that a later one of its partition holds.
        let granted = stream::iter(batches).then(move |batch| {
            let (scan, projection, demand) =
                (Arc::clone(&scan), Arc::clone(&projection), demand.clone());
            async move {
                let Projection { columns, carriers } = &*projection;
                let grant =
                    demand.while_it_lasts(scan.allowance.grant(&batch, columns, carriers)).await;
                (scan, batch, grant, projection, demand)
            }
        });
        let portions = granted.map(|(scan, batch, grant, projection, demand)| {
            let task = SpawnedTask::spawn(scan.read_batch(batch, grant, projection, demand));
            async { tasks::join(task).await? }
        });
        let busy = self.partitions.iter().filter(|row_groups| !row_groups.is_empty()).count();
        Ok(portions.buffered(self.shape.streams.div_ceil(busy) + 1).boxed())
    }

    async fn read_batch(
        self: Arc<Self>,
        Batch { row_groups, on_gpu }: Batch,
        grant: Option<Grant>,
        projection: Arc<Projection>,
        demand: Demand,
    ) -> Result<Portion> {
        let _turn = self.turns.acquire().await.expect("it is never closed");
        let batch = Arc::new(Batch { row_groups: self.recheck(&row_groups), on_gpu });
        if demand.has_ended() {
            self.leave_gpu("its consumer has moved to the CPU");
        }
        let is_for_gpu = !batch.row_groups.is_empty() && batch.on_gpu.contains(&true);
        if let Some(grant) = grant.filter(|_| is_for_gpu && !self.has_left_gpu.load(Relaxed)) {
            match self.decode(&batch, &projection).await? {
                Ok(rows) => {
                    let decoded = grant.decoded;
                    let chunks = stream::iter([Ok(Chunk::Device(rows))]);
                    let chunks = chunks
                        .inspect(move |_| {
                            let _until_the_end = &decoded;
                        })
                        .boxed();
                    return Ok(Portion {
                        row_groups: batch.row_groups.clone(),
                        chunks,
                        is_on_device: true,
                    });
                }
                Err(Error::Unsupported(_)) => {} // That holds for this batch alone.
                Err(reason) if reason.allows_fallback() => self.leave_gpu(reason),
                Err(error) => return Err(error.into()),
            }
        }
        let scan = Arc::clone(&self);
        let batches = stream::iter(batch.row_groups.clone()).flat_map(move |row_group| {
            scan.plan.metrics.on_cpu.add(&projection.columns);
            on_cpu::read(&scan.plan.stock, &row_group, &projection.columns, &scan.context)
        });
        Ok(Portion {
            row_groups: batch.row_groups.clone(),
            chunks: batches.map_ok(Chunk::Host).boxed(),
            is_on_device: false,
        })
    }

    /// Those of `row_groups` that a dynamic filter still lets through.
    pub fn recheck(&self, row_groups: &[RowGroup]) -> Vec<RowGroup> {
        let pruner = Pruner { stock: &self.plan.stock, metrics: &self.plan.metrics.pruning };
        by_file(row_groups).flat_map(|row_groups| pruner.recheck(row_groups)).collect()
    }

    fn leave_gpu(&self, reason: impl ToString) {
        if !self.has_left_gpu.swap(true, Relaxed) {
            self.plan.metrics.gpu.cpu_fallbacks.add(1);
            self.plan.metrics.left_gpu.get_or_init(|| reason.to_string());
            Scanner::make_room();
        }
    }

    /// The inner error is the GPU's.
    async fn decode(
        self: &Arc<Self>,
        batch: &Arc<Batch>,
        projection: &Arc<Projection>,
    ) -> Result<crate::Result<Handover>> {
        let columns = |on_gpu: bool| -> Vec<usize> {
            let columns = projection.columns.iter().zip(&batch.on_gpu);
            columns.filter(|(_, place)| **place == on_gpu).map(|(column, _)| *column).collect()
        };
        let (on_gpu, on_cpu, metrics) = (columns(true), columns(false), &self.plan.metrics);
        let from_host = async {
            let _timer = metrics.cpu_columns_time.timer();
            on_cpu::read_flat(&self.plan.stock, &batch.row_groups, &on_cpu, &self.context).await
        };
        let (fetched, from_host) = join(self.fetch(&batch.row_groups, &on_gpu), from_host).await;
        let (from_host, scan) = (from_host?, Arc::clone(self));
        let (batch, carriers) = (Arc::clone(batch), Arc::clone(&projection.carriers));
        let decode = move || {
            let (scanner, metrics) = (&scan.scanner, &scan.plan.metrics);
            metrics.bytes_shared.add(scanner.bytes_shared.swap(0, Relaxed));
            let decode = || scanner.decode(&carriers, &batch.on_gpu, &fetched?, from_host);
            metrics.gpu.measure(&metrics.gpu.device_time, scanner.stream(), decode)
        };
        Ok(blocking(decode).await?.inspect(|_| {
            metrics.on_gpu.add(&on_gpu);
            metrics.on_cpu.add(&on_cpu);
        }))
    }

    async fn fetch(
        &self,
        row_groups: &[RowGroup],
        columns: &[usize],
    ) -> crate::Result<Vec<Fetched>> {
        let _timer = self.plan.metrics.gpu.upload_time.timer();
        let fetches = by_file(row_groups).map(|row_groups| {
            let chunks: Vec<_> = row_groups.iter().flat_map(|it| it.chunks(columns)).collect();
            async move { self.scanner.fetch(&row_groups[0].file.chunks, &chunks).await }
        });
        Ok(try_join_all(fetches.collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }
}

pub fn by_file(row_groups: &[RowGroup]) -> impl Iterator<Item = &[RowGroup]> {
    row_groups.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file))
}
