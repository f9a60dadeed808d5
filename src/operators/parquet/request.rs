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
use super::on_cpu;
use super::plan::ScanPlan;
use crate::columns::DeviceSchema;
use crate::exec::DeviceBatch;
use crate::tasks::blocking;

/// Some of the scan's columns, and the filter, if any, that the device applies to them.
pub struct Projection {
    pub columns: Vec<usize>,
    pub encodings: Arc<DeviceSchema>,
    pub filter: Option<Arc<ScanFilter>>,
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
            let decode = || request.decode(&batch, &fetched?, from_host);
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
    ) -> crate::Result<Option<DeviceBatch>> {
        // A free waits for all work on the streams that used the memory, and holds up the link
        // meanwhile. So no later batch may follow this one on its stream.
        let stream = &self.device_scan.scanner.stream().sibling()?;
        let Projection { encodings, filter, .. } = &*self.projection;
        let rows = row_groups.iter().map(|row_group| row_group.rows).sum();
        let decoding = Decoding { stream, encodings, rows, on_gpu, fetched };
        let Some(filter) = filter else {
            let table = decoding.all_rows(from_host)?;
            return DeviceBatch::new(stream, Arc::clone(encodings), table).map(Some);
        };
        let filtered = decoding.passing_rows(from_host, &filter.conjuncts, &filter.picked)?;
        let to_batch = |table| DeviceBatch::new(stream, Arc::clone(&filter.output), table);
        let batch = filtered.table.clone().map(to_batch).transpose()?;
        filter.record(rows, &filtered);
        Ok(batch)
    }
}
