//! Gathers a result on the device a batch at a time, so that it never exists whole.

use std::ops::Range;
use std::sync::Arc;

use super::{DeviceBatch, HostRows, SinkOutput};
use crate::algorithms::{Gather, Selection};
use crate::columns::{DeviceSchema, Table};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A batch has at most about this many bytes, and this part of the memory limit.
const BATCH_BYTES: usize = 512 << 20;
const LIMIT_PART: usize = 32;
/// A smaller batch would be mostly padding.
const FEWEST_ROWS: usize = 256;

/// Each batch has memory of its own. One for which there is none passes through `spare` to the host.
pub struct Gathering {
    stream: Stream,
    schema: Arc<DeviceSchema>,
    gather: Gather,
    waiting: Range<usize>,
    spare: Buffer<u8>,
    host_batch_rows: usize,
}

impl Gathering {
    /// Plans the batches, and reserves enough memory to deliver them all. It gives `None` if `result` needs
    /// no gather, or makes only one batch.
    pub fn of(
        stream: &Stream,
        schema: &Arc<DeviceSchema>,
        result: &Selection,
        host_batch_rows: usize,
    ) -> Result<Option<Gathering>> {
        let row_bytes = result.table.bytes().div_ceil(result.table.rows.max(1)).max(1);
        let most_rows = BATCH_BYTES.min(stream.memory_limit() / LIMIT_PART) / row_bytes;
        // With a power of two, Parquet's usual row groups end where the batches do.
        let batch_rows = 1 << most_rows.max(FEWEST_ROWS).ilog2();
        let Some(rows) = result.rows.as_ref().filter(|rows| rows.len() > batch_rows) else {
            return Ok(None);
        };
        let gather = Gather::into_tables(stream, &result.table, rows, batch_rows)?;
        let waiting = 0..gather.batch_count();
        let largest = waiting.clone().map(|batch| gather.pack(batch..batch + 1).bytes).max();
        let (spare, schema) = (stream.alloc(largest.unwrap_or(0))?, Arc::clone(schema));
        Ok(Some(Gathering {
            stream: stream.clone(),
            schema,
            gather,
            waiting,
            spare,
            host_batch_rows,
        }))
    }

    fn deliver(&self, batch: usize) -> Result<SinkOutput> {
        let pack = self.gather.pack(batch..batch + 1);
        let fill = |block: &Buffer<u8>| {
            let columns = self.gather.fill(&self.stream, batch..batch + 1, &pack, block)?;
            let table = Table { rows: pack.rows, columns };
            DeviceBatch::new(&self.stream, Arc::clone(&self.schema), table)
        };
        match self.stream.alloc(pack.bytes) {
            Err(reason) if reason.allows_fallback() => {
                let parts = fill(&self.spare)?.read_back(self.host_batch_rows);
                let batches = parts.collect::<Result<Vec<_>>>()?.concat();
                Ok(SinkOutput::Host(HostRows::Batches(batches)))
            }
            block => fill(&block?).map(SinkOutput::Device),
        }
    }
}

impl Iterator for Gathering {
    type Item = Result<SinkOutput>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.waiting.next()?;
        // Rows after a gap must not follow an error.
        Some(self.deliver(batch).inspect_err(|_| self.waiting = 0..0))
    }
}
