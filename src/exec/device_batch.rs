//! Rows that pass from one operator to the next without leaving the device.

use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::columns::{DeviceSchema, Table};
use crate::device::{Event, Stream};
use crate::error::Result;

/// Rows of a shard's input that the CPU takes over. Each step may wait for a device or a file.
pub type Leftover = Box<dyn Iterator<Item = Result<Vec<RecordBatch>>> + Send>;

/// A table whose columns are those of a schema, each as its payload encoding has it. Any
/// further columns are the keys that a sort has had computed.
pub struct DeviceBatch {
    table: Table,
    encodings: Arc<DeviceSchema>,
    producer: Stream,
    ready: Arc<Event>,
}

impl DeviceBatch {
    /// The work that fills `table` is queued on `stream`.
    pub fn new(stream: &Stream, encodings: Arc<DeviceSchema>, table: Table) -> Result<DeviceBatch> {
        Ok(Self::many(stream, &encodings, [table])?.remove(0))
    }

    fn many(
        stream: &Stream,
        encodings: &Arc<DeviceSchema>,
        tables: impl IntoIterator<Item = Table>,
    ) -> Result<Vec<DeviceBatch>> {
        let ready = Arc::new(stream.record()?);
        let to_batch = |table| DeviceBatch {
            table,
            encodings: Arc::clone(encodings),
            producer: stream.clone(),
            ready: Arc::clone(&ready),
        };
        Ok(tables.into_iter().map(to_batch).collect())
    }

    /// The first columns of each of `tables`, which are those of `encodings`.
    pub fn leftovers<'a>(
        stream: &Stream,
        encodings: &Arc<DeviceSchema>,
        tables: impl Iterator<Item = &'a Table>,
        batch_rows: usize,
    ) -> Result<Vec<Leftover>> {
        let tables = tables.map(|table| table.project(0..encodings.columns.len()));
        let device_batches = Self::many(stream, encodings, tables)?.into_iter();
        Ok(device_batches.map(|rows| Box::new(rows.read_back(batch_rows)) as _).collect())
    }

    pub fn rows(&self) -> usize {
        self.table.rows
    }

    /// A new stream of the work that made these rows.
    pub fn side_stream(&self) -> Result<Stream> {
        self.producer.sibling()
    }

    /// Picks and reorders columns. `encodings` are those of the new schema.
    pub fn project(&self, columns: &[usize], encodings: Arc<DeviceSchema>) -> DeviceBatch {
        let (producer, ready) = (self.producer.clone(), Arc::clone(&self.ready));
        DeviceBatch {
            table: self.table.project(columns.iter().copied()),
            encodings,
            producer,
            ready,
        }
    }

    /// The same columns under another schema of the same types.
    pub fn with_schema(self, encodings: Arc<DeviceSchema>) -> DeviceBatch {
        DeviceBatch { encodings, ..self }
    }

    /// The table, for work queued on `consumer` from now on. The host does not wait,
    /// unless the rows must pass through it to another device.
    pub fn table_on(&self, consumer: &Stream) -> Result<Table> {
        consumer.wait_event(&self.ready)?;
        let is_there = consumer.device() == self.producer.device();
        if is_there { Ok(self.table.clone()) } else { self.table.copy_to(consumer) }
    }

    /// Brings the rows to the host the slow way, which allocates nothing on the device. Each step
    /// waits for the device, and an error is the last.
    pub fn read_back(
        self,
        batch_rows: usize,
    ) -> impl Iterator<Item = Result<Vec<RecordBatch>>> + use<> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let rows = done..self.table.rows.min(done + batch_rows);
            (!rows.is_empty()).then(|| {
                // Rows after a gap must not follow an error.
                let start = std::mem::replace(&mut done, self.table.rows);
                let (rows, columns) = self.table.read(&self.producer, rows)?;
                let batches = self.encodings.restore(rows, &columns)?;
                done = start + rows;
                Ok(batches)
            })
        })
    }
}
