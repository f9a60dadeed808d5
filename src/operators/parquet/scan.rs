//! One execution of a Parquet scan, which its partitions share:
//!
//! 1. Read the footers, and prune.
//! 2. Decide whether what is left is worth the GPU, and only then open the device.
//! 3. Read batches of row groups, a few at a time over all partitions, each on a task of its own.
//!
//! Files can be read again, so a batch that the device has no room for comes from the stock scan
//! instead, in its place. So do all that follow, and all that are asked for once the consumer has
//! moved to the CPU. The stock scan also reads a batch for which the device cannot decide the filter.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::batches::{BatchSize, RowGroupBatch, consolidate, cut};
use super::budget::BudgetPermit;
use super::device_scan::{DeviceScans, ScanConfig};
use super::filter::ScanFilter;
use super::listing::{RowGroup, by_file, list_row_groups};
use super::on_cpu;
use super::plan::ScanPlan;
use super::read_ahead::ReadAhead;
use super::request::{Projection, ReadRequest};
use super::scan_size::{BATCH_PART, ScanCost, ScanSize};
use crate::columns::DeviceSchema;
use crate::device::MAX_ROWS;
use crate::error::Error;
use crate::operators::driver::{Batch, BatchStream, Consumer, RuntimeFilter};
use crate::operators::parquet::io::Scanner;
use crate::tasks;

pub struct ScanState {
    plan: ScanPlan,
    context: Arc<TaskContext>,
    /// The row groups of each partition that pruning has left, in order.
    partitions: Vec<Vec<RowGroup>>,
    /// The row groups of each partition that a top-k needs.
    narrowed: OnceCell<Vec<Vec<RowGroup>>>,
    /// The same row groups in fewer partitions, for a consumer that takes them all.
    consolidated: OnceLock<Vec<Vec<RowGroup>>>,
    device_scans: DeviceScans,
    has_left_gpu: AtomicBool,
    /// Whether the CPU has had to decode a batch that was meant for the GPU.
    has_fallen_back: AtomicBool,
    _read_aheads: Vec<ReadAhead>,
}

/// All the wanted rows of some row groups, in order.
pub struct ScannedRows {
    pub row_groups: Vec<RowGroup>,
    /// If `is_on_device`, one device batch, or none if a filter has dropped all rows. Otherwise host
    /// batches, which are read only when polled, and are not filtered.
    pub batches: BatchStream,
    pub is_on_device: bool,
}

impl ScanState {
    /// Lists the row groups and opens the device, or returns `None` to leave all to the stock scan.
    pub(super) async fn start(
        plan: ScanPlan,
        context: Arc<TaskContext>,
        read_aheads: Vec<ReadAhead>,
    ) -> Result<Option<Arc<ScanState>>> {
        let (metrics, resources) = (Arc::clone(&plan.metrics), plan.settings.resources);
        let started = Instant::now();
        let partitions = list_row_groups(&plan, &context).await?;
        metrics.pruning.metadata_load_time.add_elapsed(started);

        let scan_size = ScanSize::of(partitions.iter().flatten(), &plan.all_columns());
        let scan_cost = ScanCost::new(&scan_size, &plan.settings)?;
        let estimate = plan.policy.weighs.then(|| {
            let can_cache = partitions.iter().flatten().all(|it| it.file.version.is_some());
            let cached_bytes = plan.settings.cached_bytes(scan_size.rows, &plan.stock.0.schema());
            scan_cost.estimate(scan_size.rows, cached_bytes.filter(|_| can_cache))
        });
        let objection = match estimate.filter(|estimate| !estimate.favours_gpu()) {
            _ if scan_size.on_gpu.values == 0.0 => {
                Some("there is nothing that the GPU could decode".to_string())
            }
            estimate => estimate.map(|estimate| estimate.as_objection(&scan_cost.machine)),
        };
        if let Some(objection) = objection {
            metrics.left_gpu.get_or_init(|| objection);
            return Ok(None);
        }

        let (shape, predicted_seconds) = scan_cost.shape(&resources);
        metrics.gpu.predict(predicted_seconds);
        let config = ScanConfig {
            memory_share: plan.memory_share(),
            resources,
            shape,
            upload_bytes: scan_size.on_gpu.upload_bytes as usize,
            context: Arc::clone(&context),
            began: started,
            predicted_seconds,
        };
        let device_scans = match DeviceScans::open(config).await? {
            Ok(device_scans) => device_scans,
            Err(reason) if reason.allows_fallback() => {
                metrics.left_gpu.get_or_init(|| reason.to_string());
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        read_aheads.iter().for_each(ReadAhead::stop);
        let (narrowed, consolidated, has_left_gpu, has_fallen_back) = Default::default();
        Ok(Some(Arc::new(ScanState {
            plan,
            context,
            partitions,
            narrowed,
            consolidated,
            device_scans,
            has_left_gpu,
            has_fallen_back,
            _read_aheads: read_aheads,
        })))
    }

    /// Returns each partition's row groups. Below a top-k, the first caller runs the key passes.
    pub async fn wanted(self: &Arc<Self>, consumer: &Consumer) -> Result<&[Vec<RowGroup>]> {
        let Some(top_k) = &self.plan.top_k else {
            let fewer =
                || consolidate(&self.partitions, &self.plan.all_columns(), self.batch_size());
            let may_move = consumer.takes_all_partitions && self.plan.may_move_rows();
            return Ok(if may_move {
                self.consolidated.get_or_init(fewer)
            } else {
                &self.partitions
            });
        };
        let narrow = async || {
            let count = |partitions: &[Vec<RowGroup>]| partitions.iter().flatten().count();
            let kept = top_k.narrow(self, &self.plan, self.partitions.clone(), consumer).await?;
            self.plan.metrics.pruned_by_top_k.add(count(&self.partitions) - count(&kept));
            Result::<_>::Ok(kept)
        };
        Ok(self.narrowed.get_or_try_init(narrow).await?)
    }

    /// Reads `columns` of those row groups of `partition` that no dynamic filter rules out
    /// meanwhile. A reader that pauses holds only the few batches ahead of it.
    pub fn read(
        self: &Arc<Self>,
        partitions: &[Vec<RowGroup>],
        partition: usize,
        columns: Vec<usize>,
        filter: Option<Arc<ScanFilter>>,
        consumer: Consumer,
    ) -> Result<BoxStream<'static, Result<ScannedRows>>> {
        let shape = self.device_scans.config.shape;
        let batches = cut(&partitions[partition], &columns, self.batch_size());
        let encodings =
            Arc::new(DeviceSchema::new(Arc::new(self.plan.stock.0.schema().project(&columns)?))?);
        let (scan, projection) = (
            Arc::clone(self),
            Arc::new(Projection {
                columns,
                encodings,
                filter,
                join_filters: consumer.filters.clone(),
                is_cached: self.plan.settings.cache.is_some(),
            }),
        );
        let mut rows_before = 0;
        // Permits are granted in order, so that no batch waits for memory that a later one holds.
        let permitted = stream::iter(batches).then(move |batch| {
            let device = consumer.device_for(rows_before);
            rows_before += batch.row_groups.iter().map(|row_group| row_group.rows).sum::<usize>();
            let (scan, projection, consumer) =
                (Arc::clone(&scan), Arc::clone(&projection), consumer.clone());
            async move {
                let device_scan = scan.device_scans.on(device).await?;
                let Projection { columns, encodings, .. } = &*projection;
                let scratch = projection.scratch_bytes_per_row();
                let permit = device_scan.budget.grant(&batch, columns, encodings, scratch);
                let permit = consumer.while_it_lasts(permit).await;
                Ok((scan, batch, permit, ReadRequest { projection, device_scan }, consumer))
            }
        });
        let all_scanned = permitted.map_ok(|(scan, batch, permit, request, consumer)| {
            let task = tasks::spawn(scan.read_batch(batch, permit, request, consumer));
            async { tasks::join(task).await? }
        });
        let busy = partitions.iter().filter(|row_groups| !row_groups.is_empty()).count();
        Ok(all_scanned.try_buffered(shape.streams.div_ceil(busy.max(1)) + 1).boxed())
    }

    fn batch_size(&self) -> BatchSize {
        let affordable = self.device_scans.memory_limit / BATCH_PART;
        BatchSize {
            bytes: self.device_scans.config.shape.batch_bytes.min(affordable),
            rows: self.plan.settings.chunk_rows.unwrap_or(MAX_ROWS),
        }
    }

    async fn read_batch(
        self: Arc<Self>,
        RowGroupBatch { row_groups, on_gpu }: RowGroupBatch,
        permit: Option<BudgetPermit>,
        request: ReadRequest,
        consumer: Consumer,
    ) -> Result<ScannedRows> {
        let _turn = request.device_scan.turns.acquire().await.expect("it is never closed");
        let row_groups = self.within_join_keys(self.recheck(&row_groups), &consumer.filters);
        let batch = Arc::new(RowGroupBatch { row_groups, on_gpu });
        if consumer.has_ended() {
            self.leave_gpu("its consumer has moved to the CPU");
        }
        let is_for_gpu = !batch.row_groups.is_empty() && batch.on_gpu.contains(&true);
        if let Some(permit) = permit.filter(|_| is_for_gpu && !self.has_left_gpu.load(Relaxed)) {
            let decoded = match request.run(&self.plan, &batch, &self.context).await {
                // A column may fail for rows that the table does not select.
                Err(_) if batch.row_groups.iter().any(|it| it.mask.is_some()) => {
                    Err(Error::Unsupported("only the selected rows can be read".to_string()))
                }
                decoded => decoded?,
            };
            match decoded {
                Ok(rows) => {
                    let decoded = permit.decoded;
                    let batches = stream::iter(rows.map(|rows| Ok(Batch::Device(rows))));
                    let batches = batches
                        .inspect(move |_| {
                            let _until_the_end = &decoded;
                        })
                        .boxed();
                    return Ok(ScannedRows {
                        row_groups: batch.row_groups.clone(),
                        batches,
                        is_on_device: true,
                    });
                }
                Err(Error::Unsupported(_)) => {} // That holds for this batch alone.
                // The sink spills when it gets these rows, and so makes room for later batches.
                Err(reason) if reason.is_over_limit() => self.report_fallback(reason),
                Err(reason) if reason.allows_fallback() => self.leave_gpu(reason),
                // Such a reader may give pages that only the parquet crate can decrypt.
                Err(reason @ Error::BadFile { .. }) if self.plan.stock.own_reader().is_some() => {
                    self.leave_gpu(reason);
                }
                Err(error) => return Err(error.into()),
            }
        }
        let (scan, projection) = (Arc::clone(&self), Arc::clone(&request.projection));
        let batches = stream::iter(batch.row_groups.clone()).flat_map(move |row_group| {
            scan.plan.metrics.on_cpu.add(&projection.columns);
            on_cpu::read(&scan.plan.stock, &row_group, &projection.columns, &scan.context)
        });
        Ok(ScannedRows {
            row_groups: batch.row_groups.clone(),
            batches: batches.map_ok(Batch::Host).boxed(),
            is_on_device: false,
        })
    }

    /// Returns those of `row_groups` that a dynamic filter still lets through.
    pub fn recheck(&self, row_groups: &[RowGroup]) -> Vec<RowGroup> {
        let pruner = self.plan.pruner();
        by_file(row_groups).flat_map(|row_groups| pruner.recheck(row_groups)).collect()
    }

    /// Returns those of `row_groups` whose statistics allow a row to pass all of the joins' `filters`.
    fn within_join_keys(
        &self,
        mut row_groups: Vec<RowGroup>,
        filters: &[RuntimeFilter],
    ) -> Vec<RowGroup> {
        let count = row_groups.len();
        if self.plan.stock.source().table_parquet_options().global.pruning {
            for (column, keys) in filters.iter().flat_map(RuntimeFilter::ranges) {
                let overlaps = |own: RangeInclusive<i64>| {
                    own.start() <= keys.end() && keys.start() <= own.end()
                };
                row_groups.retain(|row_group| row_group.integer_range(column).is_none_or(overlaps));
            }
        }
        self.plan.metrics.pruned_by_join.add(count - row_groups.len());
        row_groups
    }

    fn leave_gpu(&self, reason: impl ToString) {
        self.has_left_gpu.store(true, Relaxed);
        self.report_fallback(reason);
    }

    fn report_fallback(&self, reason: impl ToString) {
        if !self.has_fallen_back.swap(true, Relaxed) {
            self.plan.metrics.gpu.cpu_fallbacks.add(1);
            self.plan.metrics.left_gpu.get_or_init(|| reason.to_string());
            Scanner::make_room();
        }
    }
}
