//! A batch that waits on the device, packed, until the key ranges of its rows have their turns.

use std::sync::Arc;

use super::{DeviceBatch, KeyRange, SinkPlan};
use crate::algorithms::{PackedTable, SortKey, rows_by_range};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Each method waits for the device.
pub struct PackedBatch {
    stream: Stream,
    table: PackedTable,
    /// The numbers of the rows in each key range, once the batch is divided.
    ranges: Vec<Buffer<u32>>,
    /// The device memory that it takes then.
    pub bytes: usize,
}

impl PackedBatch {
    /// Packs `rows`, of which there is at least one.
    pub fn new(rows: &DeviceBatch) -> Result<PackedBatch> {
        let stream = rows.side_stream()?;
        let table = PackedTable::new(&stream, &rows.table_on(&stream)?)?;
        let bytes = table.bytes() + rows.rows() * size_of::<u32>();
        Ok(PackedBatch { stream, table, ranges: Vec::new(), bytes })
    }

    /// Finds the rows in each of `ranges`, which follow one another through the whole order.
    pub fn divide(self, plan: &SinkPlan, ranges: &[KeyRange]) -> Result<PackedBatch> {
        let keys = plan.range_keys();
        let table = self.table.project(&self.stream, keys.iter().map(|key| key.column))?;
        let bounds: Vec<_> = ranges.iter().filter_map(|range| range.upper.as_deref()).collect();
        let ranges = rows_by_range(&self.stream, &table, &SortKey::in_turn(&keys), &bounds)?;
        Ok(PackedBatch { ranges, ..self })
    }

    /// The rows in the range that has this `number`, if there are any. Those that tie keep their order.
    pub fn rows_in(&self, plan: &SinkPlan, number: usize) -> Result<Option<DeviceBatch>> {
        let (stream, rows) = (&self.stream, &self.ranges[number]);
        if rows.is_empty() {
            return Ok(None);
        }
        DeviceBatch::new(stream, Arc::clone(&plan.payload), self.table.take(stream, rows)?)
            .map(Some)
    }
}
