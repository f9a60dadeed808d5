//! Fetches one batch of row groups, and decodes it on a device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::future::{join, try_join_all};

use super::batches::RowGroupBatch;
use super::device_scan::DeviceScan;
use super::filter::ScanFilter;
use super::io::{Decoding, Fetched};
use super::listing::{RowGroup, by_file};
use super::metrics::ScanMetrics;
use super::on_cpu;
use super::plan::ScanPlan;
use super::selection::conjunct_of;
use crate::algorithms::parquet::Conjunct;
use crate::columns::{DeviceSchema, Layout};
use crate::device::tuning::MOST_CONJUNCTS;
use crate::exec::DeviceBatch;
use crate::operators::driver::RuntimeFilter;
use crate::tasks::blocking;

/// Some of the scan's columns, and the filters that the device applies to them.
pub struct Projection {
    pub columns: Vec<usize>,
    pub encodings: Arc<DeviceSchema>,
    pub filter: Option<Arc<ScanFilter>>,
    pub join_filters: Vec<RuntimeFilter>,
}

impl Projection {
    /// The device memory that a row takes while it is filtered, beyond its columns: its position, and a
    /// code or a second copy of each value that is tested.
    pub fn scratch_bytes_per_row(&self) -> usize {
        let own = self.conjuncts().map(|conjunct| &conjunct.columns);
        let tested = own.chain(self.join_filters.iter().map(|filter| &filter.columns)).flatten();
        let widths = tested.map(|column| {
            let layout = Layout::of_flat(&self.encodings.columns[*column].flat_type());
            layout.decoded_width().max(size_of::<u32>())
        });
        widths.reduce(|sum, width| sum + width).map_or(0, |sum| sum + size_of::<u32>())
    }

    fn conjuncts(&self) -> impl Iterator<Item = &Conjunct> {
        self.filter.iter().flat_map(|filter| &filter.conjuncts)
    }
}

/// What is read of a batch, and where.
#[derive(Clone)]
pub struct ReadRequest {
    pub projection: Arc<Projection>,
    pub device_scan: Arc<DeviceScan>,
}

impl ReadRequest {
    /// Returns the rows of `batch`, or `None` if the filter drops all. The inner error is the GPU's.
    pub async fn run(
        &self,
        plan: &ScanPlan,
        batch: &Arc<RowGroupBatch>,
        context: &Arc<TaskContext>,
    ) -> Result<crate::Result<Option<DeviceBatch>>> {
        let columns = |on_gpu: bool| -> Vec<usize> {
            let columns = self.projection.columns.iter().zip(&batch.on_gpu);
            columns.filter(|(_, place)| **place == on_gpu).map(|(column, _)| *column).collect()
        };
        let (on_gpu, on_cpu, metrics) = (columns(true), columns(false), &plan.metrics);
        let from_host = async {
            let _timer = metrics.cpu_columns_time.timer();
            on_cpu::read_flat(&plan.stock, &batch.row_groups, &on_cpu, context).await
        };
        let fetched = async {
            let _timer = metrics.gpu.upload_time.timer();
            self.fetch(&batch.row_groups, &on_gpu).await
        };
        let (fetched, from_host) = join(fetched, from_host).await;
        let (from_host, counts) = (from_host?, Arc::clone(metrics));
        let (request, batch) = (self.clone(), Arc::clone(batch));
        let decode = move || {
            let scanner = &request.device_scan.scanner;
            counts.bytes_shared.add(scanner.bytes_shared.swap(0, Relaxed));
            let decode = || request.decode(&batch, &fetched?, from_host, &counts);
            counts.gpu.measure(&counts.gpu.device_time, scanner.stream(), decode)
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
        let scanner = &self.device_scan.scanner;
        let fetches = by_file(row_groups).map(|row_groups| {
            let chunks: Vec<_> = row_groups.iter().flat_map(|it| it.chunks(columns)).collect();
            async move { scanner.fetch(&row_groups[0].file.chunks, &chunks).await }
        });
        Ok(try_join_all(fetches.collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }

    fn decode(
        &self,
        RowGroupBatch { row_groups, on_gpu }: &RowGroupBatch,
        fetched: &[Fetched],
        from_host: Vec<RecordBatch>,
        metrics: &ScanMetrics,
    ) -> crate::Result<Option<DeviceBatch>> {
        // A free waits for all work on the streams that used the memory, and holds up the link
        // meanwhile. So no later batch may follow this one on its stream.
        let stream = &self.device_scan.scanner.stream().sibling()?;
        let Projection { encodings, filter, join_filters, .. } = &*self.projection;
        let rows = row_groups.iter().map(|row_group| row_group.rows).sum();
        let decoding = Decoding { stream, encodings, rows, on_gpu, fetched };
        let of_joins = join_filters.iter().filter_map(|it| it.conjunct_on(stream.device()));
        let selected = conjunct_of(row_groups.iter().map(|it| (it.rows, it.mask.as_ref())));
        let mut conjuncts: Vec<_> = self.projection.conjuncts().cloned().chain(selected).collect();
        let needed = conjuncts.len();
        conjuncts.extend(of_joins.take(MOST_CONJUNCTS - needed));
        if conjuncts.is_empty() {
            let table = decoding.all_rows(from_host)?;
            return DeviceBatch::new(stream, Arc::clone(encodings), table).map(Some);
        }
        let all = Vec::from_iter(0..encodings.columns.len());
        let (picked, output) =
            filter.as_ref().map_or((&all, encodings), |it| (&it.picked, &it.output));
        let filtered = decoding.passing_rows(from_host, &conjuncts, picked)?;
        let to_batch = |table| DeviceBatch::new(stream, Arc::clone(output), table);
        let batch = filtered.table.clone().map(to_batch).transpose()?;
        filter.iter().for_each(|filter| filter.record(rows, &filtered));
        if conjuncts.len() > needed {
            metrics.tested_by_join.add(rows);
        }
        Ok(batch)
    }
}
