//! Rows that pass from one operator to the next without leaving the device.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::Download;
use crate::algorithms::{LateTable, Selection, SortKey, heads_of, take};
use crate::columns::{Column, ColumnEncoding, DeviceSchema, Table};
use crate::cost::{PackSizing, WRAPPERS};
use crate::device::{Event, Stream};
use crate::error::{Error, Result};

/// A pack of this size reaches the link's full rate.
const PACK_BYTES: usize = 16 << 20;
/// A pack takes no more than this part of the memory limit.
const LIMIT_PART: usize = 64;

/// Rows of a shard's input that the CPU takes over. Each step may wait for a device or a file.
pub type Leftover = Box<dyn Iterator<Item = Result<Vec<RecordBatch>>> + Send>;

/// Rows on the device, and the event after which they are ready. The table has the columns of the
/// schema, and after them any keys that were computed for a sort. Between two joins, they may still have
/// to be gathered, which [`Self::table_on`] does.
#[derive(Clone)]
pub struct DeviceBatch {
    table: LateTable,
    schema: Arc<DeviceSchema>,
    producer: Stream,
    ready: Arc<Event>,
}

impl DeviceBatch {
    /// The work that fills `table` is queued on `stream`.
    pub fn new(
        stream: &Stream,
        schema: Arc<DeviceSchema>,
        table: impl Into<LateTable>,
    ) -> Result<DeviceBatch> {
        Ok(Self::many(stream, &schema, [table.into()])?.remove(0))
    }

    fn many(
        stream: &Stream,
        schema: &Arc<DeviceSchema>,
        tables: impl IntoIterator<Item = LateTable>,
    ) -> Result<Vec<DeviceBatch>> {
        let ready = Arc::new(stream.record()?);
        let to_batch = |table| DeviceBatch {
            table,
            schema: Arc::clone(schema),
            producer: stream.clone(),
            ready: Arc::clone(&ready),
        };
        Ok(tables.into_iter().map(to_batch).collect())
    }

    /// The first columns of each of `tables`, which are those of `schema`.
    pub fn leftovers<'a>(
        stream: &Stream,
        schema: &Arc<DeviceSchema>,
        tables: impl Iterator<Item = &'a Table>,
        batch_rows: usize,
    ) -> Result<Vec<Leftover>> {
        let tables = tables.map(|table| table.project(0..schema.columns.len()).into());
        let device_batches = Self::many(stream, schema, tables)?.into_iter();
        Ok(device_batches.map(|rows| Box::new(rows.read_back(batch_rows)) as _).collect())
    }

    pub fn rows(&self) -> usize {
        self.table.rows
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes()
    }

    pub fn device(&self) -> usize {
        self.producer.device()
    }

    /// The bytes that the process may hold on the batch's device.
    pub fn memory_limit(&self) -> usize {
        self.producer.memory_limit()
    }

    /// A new stream of the work that made these rows.
    pub fn side_stream(&self) -> Result<Stream> {
        self.producer.sibling()
    }

    /// Picks and reorders columns, which then are those of `schema`.
    pub fn project(&self, columns: &[usize], schema: Arc<DeviceSchema>) -> DeviceBatch {
        let (producer, ready) = (self.producer.clone(), Arc::clone(&self.ready));
        DeviceBatch { table: self.table.project(columns.iter().copied()), schema, producer, ready }
    }

    /// Some of the schema's columns, under their own names.
    pub fn pick(&self, columns: &[usize]) -> Result<DeviceBatch> {
        let schema = DeviceSchema::new(Arc::new(self.schema.schema.project(columns)?))?;
        Ok(self.project(columns, Arc::new(schema)))
    }

    /// Whether the device can show that no value is null. Waits for the device.
    pub fn is_free_of_nulls(&self) -> Result<bool> {
        let check = || {
            let stream = self.side_stream()?;
            for Column { data_type, validity, .. } in &self.table_on(&stream)?.columns {
                let bits = stream.intersect_bits([validity.as_ref(), None, None], self.rows())?;
                if data_type.is_null() || stream.index_bits(&bits)?.positions.len() < self.rows() {
                    return Ok(false);
                }
            }
            Ok(self.schema.columns.iter().all(ColumnEncoding::keeps_order))
        };
        check()
            .or_else(|reason: Error| if reason.allows_fallback() { Ok(false) } else { Err(reason) })
    }

    /// Where each run of equal rows begins, and its first row on the host. It gives `None` for over `most`
    /// runs, and for floats, whose zeros the device takes as equal. Waits for the device.
    pub fn runs_of_equal_rows(
        &self,
        most: usize,
    ) -> Result<Option<(Vec<usize>, Vec<RecordBatch>)>> {
        let stream = self.side_stream()?;
        let table = self.table_on(&stream)?;
        if table.columns.iter().any(|it| it.data_type.is_floating()) {
            return Ok(None);
        }
        let keys = Vec::from_iter((0..table.columns.len()).map(SortKey::ascending));
        let heads = heads_of(&stream, &table, &keys, None)?.positions;
        let heads = heads.slice(0..heads.len() - 1); // The end is marked too.
        if heads.len() > most {
            return Ok(None);
        }
        let (rows, columns) = take(&stream, &table, &heads)?.read(&stream, 0..heads.len())?;
        let starts = stream.read(&heads)?.into_iter().map(|start| start as usize).collect();
        (rows == heads.len())
            .then(|| Ok((starts, self.schema.restore(rows, &columns)?)))
            .transpose()
    }

    /// Some of the `rows`, at least one. Waits for the device.
    pub fn slice(&self, rows: Range<usize>) -> Result<DeviceBatch> {
        let stream = self.side_stream()?;
        let table = self.late_on(&stream)?.slice(&stream, rows)?;
        DeviceBatch::new(&stream, Arc::clone(&self.schema), table)
    }

    /// The same columns under another schema of the same types.
    pub fn with_schema(self, schema: Arc<DeviceSchema>) -> DeviceBatch {
        DeviceBatch { schema, ..self }
    }

    /// The same rows, to be downloaded with offsets in place of views.
    pub fn without_views(self) -> DeviceBatch {
        DeviceBatch { schema: Arc::new(self.schema.without_views()), ..self }
    }

    /// The table, for work queued on `consumer` from now on. The host does not wait,
    /// unless strings must be gathered, or the rows must pass through it to another device.
    pub fn table_on(&self, consumer: &Stream) -> Result<Table> {
        consumer.wait_event(&self.ready)?;
        if consumer.device() == self.device() {
            return self.table.gather(consumer);
        }
        let stream = self.side_stream()?;
        let table = self.table_on(&stream)?;
        consumer.wait_event(&stream.record()?)?;
        table.copy_to(consumer)
    }

    /// Like [`Self::table_on`], but on their own device the columns are left as they are.
    pub fn late_on(&self, consumer: &Stream) -> Result<LateTable> {
        if consumer.device() != self.device() {
            return self.table_on(consumer).map(LateTable::from);
        }
        consumer.wait_event(&self.ready).map(|()| self.table.clone())
    }

    /// Like [`Self::table_on`], for the one column at `index`.
    #[cfg(feature = "connection")]
    pub fn column_on(&self, consumer: &Stream, index: usize) -> Result<crate::columns::Column> {
        let alone = DeviceBatch { table: self.table.project([index]), ..self.clone() };
        Ok(alone.table_on(consumer)?.columns.remove(0))
    }

    /// Starts to bring the rows to the host at the link's rate. Waits for the device.
    pub fn download(&self, batch_rows: usize) -> Result<Download> {
        let stream = self.side_stream()?;
        let rows = Selection { table: self.table_on(&stream)?, rows: None };
        self.download_rows(&stream, &rows, batch_rows)
    }

    /// Like [`Self::download`], in the order of the buckets of the columns `keys`, by this `digit` of their
    /// hashes. It also gives where each bucket begins, and last the number of rows, which is at least one.
    #[cfg(feature = "cluster")]
    pub fn download_by_bucket(
        &self,
        keys: &[usize],
        digit: usize,
        batch_rows: usize,
    ) -> Result<(Download, Vec<u32>)> {
        let stream = self.side_stream()?;
        let table = self.table_on(&stream)?;
        let keys = table.project(keys.iter().copied());
        let (rows, starts) = crate::algorithms::order_by_bucket(&stream, &keys, true, digit)?;
        let rows = Selection { table, rows: Some(rows) };
        Ok((self.download_rows(&stream, &rows, batch_rows)?, starts))
    }

    fn download_rows(
        &self,
        stream: &Stream,
        rows: &Selection,
        batch_rows: usize,
    ) -> Result<Download> {
        let bytes = PACK_BYTES.min(stream.memory_limit() / LIMIT_PART) as f64;
        let packs = PackSizing { bytes, in_flight: 3, streams: 2, wrappers: WRAPPERS };
        Download::of(stream, Arc::clone(&self.schema), rows, batch_rows, packs)
    }

    /// Brings the rows to the host the slow way, which allocates nothing on the device. Each step
    /// waits for the device, and an error is the last.
    pub fn read_back(
        self,
        batch_rows: usize,
    ) -> impl Iterator<Item = Result<Vec<RecordBatch>>> + use<> {
        let all = 0..self.table.rows;
        self.read_range(all, batch_rows)
    }

    /// Like [`Self::read_back`], for some of the `rows`.
    pub fn read_range(
        self,
        Range { start: mut done, end }: Range<usize>,
        batch_rows: usize,
    ) -> impl Iterator<Item = Result<Vec<RecordBatch>>> + use<> {
        std::iter::from_fn(move || {
            (done < end).then(|| {
                // Rows after a gap must not follow an error.
                let (mut reached, mut batches) = (std::mem::replace(&mut done, end), Vec::new());
                for (rows, columns) in self.table.read(&self.producer, reached..end, batch_rows)? {
                    batches.extend(self.schema.restore(rows, &columns)?);
                    reached += rows;
                }
                done = reached;
                Ok(batches)
            })
        })
    }
}
