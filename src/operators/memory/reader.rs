//! Reads one partition of a table in memory, a part at a time: from the cache, or else by uploading it. A part
//! that the device has no room for stays on the host.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::metrics::Gauge;
use futures::{StreamExt, TryStreamExt, stream};

use super::part::{Part, cut, rows_in};
use crate::columns::{Column, DeviceSchema, Table, batch_of, bytes_of_rows};
use crate::device::{CachePolicy, MAX_ROWS, Stream};
use crate::exec::{BatchUploader, DeviceBatch, Lookup};
use crate::operators::driver::{Batch, BatchStream, CacheMetrics, Consumer, Driver, reserve};
use crate::tasks::blocking;

/// A part has at most about this many bytes in all the table's columns, of which a scan mostly reads a few.
const PART_BYTES: usize = 32 << 20;

pub struct Reader {
    driver: Driver,
    consumer: Consumer,
    policy: CachePolicy,
    schema: Arc<DeviceSchema>,
    metrics: CacheMetrics,
    uploaded: Gauge,
}

impl Reader {
    pub fn new(
        driver: &Driver,
        consumer: Consumer,
        policy: CachePolicy,
        schema: Arc<DeviceSchema>,
    ) -> Reader {
        let metrics = CacheMetrics::new(&driver.status.metrics, driver.partition);
        let uploaded = driver.size("bytes_uploaded");
        Reader { driver: driver.clone(), consumer, policy, schema, metrics, uploaded }
    }

    /// These `columns` of the partition's `batches`, up to any `limit` of rows.
    pub fn read(
        self,
        batches: &[RecordBatch],
        columns: &[usize],
        limit: Option<usize>,
    ) -> Result<BatchStream> {
        let by_size = || rows_in(self.driver.slab_bytes(PART_BYTES), batches);
        let part_rows = self.driver.settings.chunk_rows.unwrap_or_else(by_size).min(MAX_ROWS);
        let parts = cut(batches, columns, limit.unwrap_or(usize::MAX), part_rows)?;
        let (reader, mut rows_before) = (Arc::new(self), 0);
        let batches = stream::iter(parts).then(move |part| {
            let (reader, device) = (Arc::clone(&reader), reader.consumer.device_for(rows_before));
            rows_before += part.rows;
            async move { blocking(move || reader.read_part(&part, device)).await? }
        });
        Ok(batches.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten().boxed())
    }

    fn read_part(&self, part: &Part, device: Option<usize>) -> Result<Vec<Batch>> {
        match (!self.consumer.has_ended()).then(|| self.on_device(part, device)) {
            Some(Ok(rows)) => return Ok(vec![Batch::Device(rows)]),
            Some(Err(error)) if !error.allows_fallback() => return Err(error.into()),
            _ => {}
        }
        let batches = part.batches(self.driver.batch_rows()).map(|batch| {
            let (_, columns, rows) = batch.into_parts();
            Ok(Batch::Host(batch_of(&self.schema.schema, rows, columns)?))
        });
        batches.collect()
    }

    fn on_device(&self, part: &Part, device: Option<usize>) -> crate::Result<DeviceBatch> {
        let own = self.driver.resources();
        let stream = Stream::open(device.map_or(own, |device| own.on(device)))?;
        let keys = (0..self.schema.columns.len()).map(|column| Some(part.key(column)));
        let lookup = Lookup::new(&stream, self.policy, vec![(part.rows, keys.collect())]);
        let missing: Vec<_> = lookup.misses().map(|(_, column)| column).collect();
        let columns = lookup.complete(&stream, &self.upload(&stream, part, &missing)?)?;
        self.metrics.record(&lookup);
        DeviceBatch::new(&stream, Arc::clone(&self.schema), Table { rows: part.rows, columns })
    }

    /// These `columns` of `part`, for work on `stream`.
    fn upload(
        &self,
        stream: &Stream,
        part: &Part,
        columns: &[usize],
    ) -> crate::Result<Vec<Column>> {
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let batches = part.batches(part.rows).map(|batch| batch.project(columns));
        let batches = batches.collect::<Result<Vec<_>, _>>()?;
        let slab =
            MemoryConsumer::new(self.driver.name).register(self.driver.context.memory_pool());
        reserve(&slab, batches.iter().map(bytes_of_rows).sum())?;

        let schema = DeviceSchema::new(Arc::new(self.schema.schema.project(columns)?))?;
        let mut uploader = BatchUploader::new(Arc::new(schema));
        let resources = self.driver.resources().on(stream.device());
        let rows = uploader.upload(resources, &Vec::from_iter(&batches))?.expect("a part has rows");
        self.uploaded.add(uploader.uploaded_bytes());
        Ok(rows.table_on(stream)?.columns)
    }
}
