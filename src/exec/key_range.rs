//! One range of a sink's keys, and the rows of a batch that lie in it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Int64Type};

use super::sieve::marks_before;
use super::{DeviceBatch, SinkPlan};
use crate::algorithms::{SortKey, rows_between, take};
use crate::columns::Table;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The rows whose [`SinkPlan::range_keys`] sort after `lower`, and not after `upper`. A bound has one flat
/// value for each of those keys, and is `None` at an end of the order.
#[derive(Clone, Default)]
pub struct KeyRange {
    pub(super) lower: Option<Arc<[ArrayRef]>>,
    pub(super) upper: Option<Arc<[ArrayRef]>>,
    /// The number of its rows and their weight, as a sample suggests them.
    pub rows: usize,
    pub weight: usize,
}

impl KeyRange {
    pub fn has_all_rows(&self) -> bool {
        self.lower.is_none() && self.upper.is_none()
    }

    fn bounds(&self) -> [Option<&[ArrayRef]>; 2] {
        [self.lower.as_deref(), self.upper.as_deref()]
    }

    /// A bitmap of the rows that are in the range, for a table that has just the plan's range keys. Waits
    /// for the device.
    pub fn mark(&self, plan: &SinkPlan, stream: &Stream, keys: &Table) -> Result<Buffer<u32>> {
        let rows =
            rows_between(stream, keys, &SortKey::in_turn(&plan.range_keys()), self.bounds())?;
        match rows.is_empty() {
            true => stream.zeros(keys.rows / 32 + 1),
            false => stream.mark_positions(&rows, keys.rows),
        }
    }

    /// The rows of `batch` that are in the range, if any are. Those that tie keep their order. Waits for
    /// the device.
    pub fn select_on_device(
        &self,
        plan: &SinkPlan,
        batch: &DeviceBatch,
    ) -> Result<Option<DeviceBatch>> {
        let stream = batch.side_stream()?;
        let table = batch.table_on(&stream)?;
        let rows = rows_between(&stream, &table, &plan.range_keys(), self.bounds())?;
        if rows.is_empty() || rows.len() == table.rows {
            return Ok((!rows.is_empty()).then(|| batch.clone()));
        }
        DeviceBatch::new(&stream, Arc::clone(&plan.payload), take(&stream, &table, &rows)?)
            .map(Some)
    }

    /// The rows of `batch` that are in the range, given the values of all the plan's `keys`.
    pub fn select_on_host(
        &self,
        plan: &SinkPlan,
        batch: &RecordBatch,
        keys: &[ArrayRef],
    ) -> Result<RecordBatch> {
        let (flat, keys) = (plan.flatten(batch, keys)?, plan.range_keys());
        let mut kept = BooleanBuffer::new_set(batch.num_rows());
        if let Some(lower) = &self.lower {
            kept = !&marks_before(&flat, &keys, lower, true)?;
        }
        if let Some(upper) = &self.upper {
            kept = &kept & &marks_before(&flat, &keys, upper, true)?;
        }
        Ok(filter_record_batch(batch, &BooleanArray::new(kept, None))?)
    }

    /// The extremes of the first key, if it is an input column of signed integers or of days, and the range
    /// holds no null of it.
    pub fn integer_range(&self, plan: &SinkPlan) -> Option<RangeInclusive<i64>> {
        let key = *plan.range_keys().first()?;
        let field = plan.payload.schema.fields().get(key.column)?;
        let is_integer =
            field.data_type().is_signed_integer() || *field.data_type() == DataType::Date32;
        let near_nulls = if key.options.nulls_first { &self.lower } else { &self.upper };
        let reaches_nulls = near_nulls.as_ref().is_none_or(|bound| bound[0].is_null(0));
        if !is_integer || (field.is_nullable() && reaches_nulls) {
            return None;
        }
        let value = |bound: &Option<Arc<[ArrayRef]>>| {
            Some(
                cast(&bound.as_ref()?[0], &DataType::Int64)
                    .ok()?
                    .as_primitive::<Int64Type>()
                    .value(0),
            )
        };
        let (first, last) = (value(&self.lower), value(&self.upper));
        let (least, most) = if key.options.descending { (last, first) } else { (first, last) };
        Some(least.unwrap_or(i64::MIN)..=most.unwrap_or(i64::MAX))
    }
}
