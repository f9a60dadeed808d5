//! Uploads one input partition of a sink. Each batch is copied to a pinned slab at once, while it is still in the
//! cache of the core that decoded it, and a full slab goes up in one copy.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use super::Shard;
use super::buffered::BufferedTable;
use super::sieve::rows_before;
use crate::columns::{Footprint, Slab};
use crate::device::Transfer;
use crate::error::{Error, Result};

/// Each of a top-k's first slabs is this many times the last, so that its bound comes early.
const TOP_K_GROWTH: usize = 8;

/// Sources work side by side, each on its own thread or task. A row stays here until the shard has
/// it, so none is lost if an allocation fails.
pub struct Uploader {
    pub shard: Arc<Shard>,
    source: usize,
    /// Batches for which the slab has no room.
    queue: VecDeque<Footprint>,
    slab: Option<Slab>,
    /// The size that the cost model wants for the next slab.
    slab_bytes: usize,
    /// A slab is full at this many rows, if its bytes do not fill it first.
    chunk_rows: usize,
    in_flight: Option<Transfer>,
}

impl Uploader {
    /// Rows that tie keep their order within a source, and lower sources come first.
    pub fn new(shard: Arc<Shard>, source: usize) -> Uploader {
        let chunk_rows = shard.sizing.chunk_rows.unwrap_or(shard.plan.limit.saturating_mul(2));
        Uploader {
            slab_bytes: shard.slab_bytes(),
            shard,
            source,
            queue: VecDeque::new(),
            slab: None,
            chunk_rows,
            in_flight: None,
        }
    }

    /// Takes `batch`, given the values of its keys. Never waits for the device.
    pub fn push(&mut self, batch: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        self.shard.count_arrival(batch.num_rows());
        let mut flat = self.shard.plan.flatten(batch, keys)?;
        if let Some(bound) = self.shard.bound() {
            flat = rows_before(flat, &self.shard.plan.keys, &bound)?;
        }
        self.enqueue(flat);
        if self.slab.is_none()
            && self.queue.front().is_some_and(|batch| batch.bytes <= self.slab_bytes)
        {
            self.slab = self.shard.stream.pooled_buffer(self.slab_bytes).map(Slab::new);
        }
        self.fill_slab();
        Ok(())
    }

    fn enqueue(&mut self, batch: RecordBatch) {
        let (rows, footprint) = (batch.num_rows(), Footprint::of(batch));
        let by_rows = self.shard.sizing.chunk_rows.map_or(1, |most| rows.div_ceil(most));
        let parts = footprint.bytes.div_ceil(self.slab_bytes).max(by_rows).min(rows);
        if parts > 1 {
            let step = rows.div_ceil(parts);
            for start in (0..rows).step_by(step) {
                self.enqueue(footprint.batch.slice(start, step.min(rows - start)));
            }
        } else if rows > 0 {
            self.queue.push_back(footprint);
        }
    }

    fn fill_slab(&mut self) {
        let Some(slab) = &mut self.slab else { return };
        while slab.rows < self.chunk_rows
            && let Some(batch) = self.queue.pop_front_if(|batch| slab.has_room_for(batch))
        {
            slab.stage(batch);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.slab.is_none()
    }

    /// Whether [`Self::advance`] is due before the next push.
    pub fn is_full(&self) -> bool {
        !self.queue.is_empty()
            || self.slab.as_ref().is_some_and(|slab| slab.rows >= self.chunk_rows)
    }

    /// The host memory that this will hold after the next advance: a slab filling, one in flight.
    pub fn host_bytes(&self) -> usize {
        2 * self.next_slab_bytes()
    }

    fn next_slab_bytes(&self) -> usize {
        let next_batch = self.queue.front().map_or(0, |batch| batch.bytes);
        self.slab_bytes.max(next_batch)
    }

    /// Sends up the slab, after waiting for the one before it, and starts another if batches wait.
    pub fn advance(&mut self) -> Result<()> {
        let stream = &self.shard.stream;
        if let Some(slab) = &self.slab {
            let block = self.shard.with_room(|| stream.alloc(slab.bytes))?;
            let tables = slab.tables_in(&block).into_iter();
            let parts = tables.map(|table| BufferedTable::new(self.source, table)).collect();
            let upload = || self.slab.take().expect("seen above").upload(stream, &block);
            let transfer = self.shard.add(parts, upload)?;
            self.in_flight.replace(transfer).map(Transfer::wait).transpose()?;
            if self.shard.sizing.chunk_rows.is_none() {
                self.chunk_rows = self.chunk_rows.saturating_mul(TOP_K_GROWTH);
            }
        }
        if !self.queue.is_empty() {
            let bytes = self.next_slab_bytes();
            if bytes > i32::MAX as usize {
                return Err(Error::Unsupported("one row is larger than 2 GiB".to_string()));
            }
            self.slab = Some(Slab::new(stream.host_buffer(bytes)?));
            self.slab_bytes = self.shard.slab_bytes();
            self.fill_slab();
        }
        Ok(())
    }

    /// Sends up all of `batches`, whose keys are the listed columns, from the calling thread. A
    /// top-k drops rows as they arrive if `compact` allows it, which loses their positions.
    pub fn send_all(
        shard: &Arc<Shard>,
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
        key_columns: &[usize],
        compact: bool,
    ) -> Result<()> {
        let mut uploader = Uploader::new(Arc::clone(shard), 0);
        for batch in batches {
            let batch = batch?;
            uploader.push(&batch, batch.project(key_columns)?.columns())?;
            while uploader.is_full() {
                uploader.advance()?;
                if compact {
                    shard.compact()?;
                }
            }
        }
        while !uploader.is_empty() {
            uploader.advance()?;
        }
        Ok(())
    }

    /// Gives back the rows that never went up.
    pub fn into_batches(self) -> Result<Vec<RecordBatch>> {
        let staged = self.slab.as_ref().map(Slab::unstage).transpose()?.into_iter().flatten();
        let queued = self
            .queue
            .iter()
            .map(|queued| (queued.batch.num_rows(), queued.batch.columns().to_vec()));
        let restored = staged
            .chain(queued)
            .map(|(rows, columns)| self.shard.plan.payload.restore(rows, &columns));
        Ok(restored.collect::<Result<Vec<_>>>()?.concat())
    }
}
