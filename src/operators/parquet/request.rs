//! Fetches one batch of row groups, and decodes it on a device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::future::{join, try_join_all};

use super::batches::RowGroupBatch;
use super::cache::look_up;
use super::device_scan::DeviceScan;
use super::filter::ScanFilter;
use super::io::{Decoding, Fetched};
use super::listing::RowGroup;
use super::metrics::ScanMetrics;
use super::on_cpu;
use super::plan::ScanPlan;
use super::selection::conjunct_of;
use crate::algorithms::parquet::{Conjunct, filter_table};
use crate::columns::{DeviceSchema, Layout};
use crate::device::tuning::MOST_CONJUNCTS;
use crate::exec::{DeviceBatch, Lookup};
use crate::operators::driver::RuntimeFilter;
use crate::tasks::in_place;

/// Some of the scan's columns, and the filters that the device applies to them.
pub struct Projection {
    pub columns: Vec<usize>,
    pub encodings: Arc<DeviceSchema>,
    pub filter: Option<Arc<ScanFilter>>,
    pub join_filters: Vec<RuntimeFilter>,
    /// Whether the columns pass through the cache, which decodes all rows before any is tested.
    pub is_cached: bool,
}

impl Projection {
    /// The device memory that a row takes while it is filtered, beyond its columns: its position, and a
    /// code or a second copy of each value that is tested. The cache takes a second copy of every value.
    pub fn scratch_bytes_per_row(&self) -> usize {
        let own = self.conjuncts().map(|conjunct| &conjunct.columns);
        let tested = own.chain(self.join_filters.iter().map(|filter| &filter.columns)).flatten();
        let cached = (0..self.columns.len()).filter(|_| self.is_cached);
        let widths = tested.copied().chain(cached).map(|column| {
            let layout = Layout::of_flat(&self.encodings.columns[column].flat_type());
            layout.decoded_width().max(size_of::<u32>())
        });
        widths.reduce(|sum, width| sum + width).map_or(0, |sum| sum + size_of::<u32>())
    }

    /// The flat types of the columns that are decoded `on_gpu`.
    fn types(&self, on_gpu: &[bool]) -> Vec<DataType> {
        let encodings = self.encodings.columns.iter().zip(on_gpu).filter(|(_, on_gpu)| **on_gpu);
        encodings.map(|(encoding, _)| encoding.flat_type()).collect()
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
        let lookup = plan.settings.cache.and_then(|policy| {
            let types = self.projection.types(&batch.on_gpu);
            look_up(self.device_scan.scanner.stream(), policy, &batch.row_groups, &on_gpu, &types)
        });
        let from_host = async {
            let _timer = metrics.cpu_columns_time.timer();
            on_cpu::read_flat(&plan.stock, &batch.row_groups, &on_cpu, context).await
        };
        let fetched = async {
            let _timer = metrics.gpu.upload_time.timer();
            self.fetch(&batch.row_groups, &on_gpu, lookup.as_ref()).await
        };
        let (fetched, from_host) = join(fetched, from_host).await;
        let (from_host, counts) = (from_host?, Arc::clone(metrics));
        let (request, batch) = (self.clone(), Arc::clone(batch));
        let decode = move || {
            let scanner = &request.device_scan.scanner;
            counts.bytes_shared.add(scanner.bytes_shared.swap(0, Relaxed));
            counts.bytes_read_ahead.add(scanner.bytes_read_ahead.swap(0, Relaxed));
            let decode = || request.decode(&batch, &fetched?, lookup, from_host, &counts);
            counts.gpu.measure(&counts.gpu.device_time, scanner.stream(), decode)
        };
        Ok(in_place(decode).await?.inspect(|_| {
            metrics.on_gpu.add(&on_gpu);
            metrics.on_cpu.add(&on_cpu);
        }))
    }

    /// Fetches the chunks of these `columns`, or only those that a `lookup` has missed.
    async fn fetch(
        &self,
        row_groups: &[RowGroup],
        columns: &[usize],
        lookup: Option<&Lookup>,
    ) -> crate::Result<Vec<Fetched>> {
        let scanner = &self.device_scan.scanner;
        let all =
            row_groups.iter().flat_map(|it| it.chunks(columns).map(|chunk| (&it.file, chunk)));
        let mut wanted: Vec<_> = all.collect();
        if let Some(lookup) = lookup {
            let chunk_at = |(row_group, column)| wanted[row_group * columns.len() + column];
            wanted = lookup.misses().map(chunk_at).collect();
        }
        let fetches = wanted.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)).map(|of_file| {
            let (file, chunks) = (of_file[0].0, Vec::from_iter(of_file.iter().map(|it| it.1)));
            async move { scanner.fetch(&file.chunks, &chunks).await }
        });
        Ok(try_join_all(fetches.collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }

    fn decode(
        &self,
        RowGroupBatch { row_groups, on_gpu }: &RowGroupBatch,
        fetched: &[Fetched],
        lookup: Option<Lookup>,
        from_host: Vec<RecordBatch>,
        metrics: &ScanMetrics,
    ) -> crate::Result<Option<DeviceBatch>> {
        // A free waits for all work on the streams that used the memory, and holds up the link
        // meanwhile. So no later batch may follow this one on its stream.
        let stream = &self.device_scan.scanner.stream().sibling()?;
        let Projection { encodings, filter, join_filters, .. } = &*self.projection;
        let rows = row_groups.iter().map(|row_group| row_group.rows).sum();
        let types = &self.projection.types(on_gpu);
        let decoding = Decoding { stream, rows, on_gpu, types, fetched };
        let through_cache = |lookup: Lookup, from_host| {
            let table = decoding.through_cache(&lookup, from_host);
            table.inspect(|_| metrics.cache.iter().for_each(|counts| counts.record(&lookup)))
        };
        let of_joins = join_filters.iter().filter_map(|it| it.conjunct_on(stream.device()));
        let selected = conjunct_of(row_groups.iter().map(|it| (it.rows, it.mask.as_ref())));
        let mut conjuncts: Vec<_> = self.projection.conjuncts().cloned().chain(selected).collect();
        let needed = conjuncts.len();
        conjuncts.extend(of_joins.take(MOST_CONJUNCTS - needed));
        if conjuncts.is_empty() {
            let table = match lookup {
                Some(lookup) => through_cache(lookup, from_host)?,
                None => decoding.all_rows(from_host)?,
            };
            return DeviceBatch::new(stream, Arc::clone(encodings), table).map(Some);
        }
        let all = Vec::from_iter(0..encodings.columns.len());
        let (picked, output) =
            filter.as_ref().map_or((&all, encodings), |it| (&it.picked, &it.output));
        let filtered = match lookup {
            Some(lookup) => {
                filter_table(stream, through_cache(lookup, from_host)?, &conjuncts, picked)?
            }
            None => decoding.passing_rows(from_host, &conjuncts, picked)?,
        };
        let to_batch = |table| DeviceBatch::new(stream, Arc::clone(output), table);
        let batch = filtered.table.clone().map(to_batch).transpose()?;
        filter.iter().for_each(|filter| filter.record(rows, &filtered));
        if conjuncts.len() > needed {
            metrics.tested_by_join.add(rows);
        }
        Ok(batch)
    }
}
