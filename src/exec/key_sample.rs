//! Samples the keys of a sink's input, and cuts their order into ranges of about equal weight.
//!
//! Each batch is divided into spans, and one row of each stands for it. The ranges depend on the rows
//! and their batches alone, not on the order in which the batches arrive.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use parking_lot::Mutex;

use super::splitters::{MarkedSpans, Span, Splitters};
use super::{DeviceBatch, KeyRange, SinkPlan};
use crate::algorithms::{SortKey, take};
use crate::columns::compacted;
use crate::device::MAX_ROWS;
use crate::error::Result;

/// With this many spans in a range, its weight is known to about 3%.
const SPANS_PER_RANGE: usize = 1024;

pub struct KeySample {
    plan: Arc<SinkPlan>,
    keys: Vec<SortKey>,
    /// The weight of the heaviest ranges that will be asked for.
    heaviest: usize,
    marks: Mutex<Vec<MarkedSpans>>,
}

/// A batch's place in the input, and its weight.
#[derive(Clone, Copy, Hash)]
pub struct SampledBatch {
    pub source: usize,
    pub number: usize,
    pub weight: usize,
}

impl KeySample {
    pub fn new(plan: &Arc<SinkPlan>, heaviest: usize) -> KeySample {
        let (keys, marks) = (plan.range_keys(), Mutex::default());
        KeySample { plan: Arc::clone(plan), keys, heaviest: heaviest.max(1), marks }
    }

    /// Samples `rows`, of which there is at least one. Waits for the device.
    pub fn add_on_device(&self, batch: SampledBatch, rows: &DeviceBatch) -> Result<()> {
        let (stream, (mut spans, picked)) = (rows.side_stream()?, self.divide(batch, rows.rows()));
        let keys = rows.table_on(&stream)?.project(self.keys.iter().map(|key| key.column));
        let mut keys = take(&stream, &keys, &stream.write(picked)?)?;
        // The device stores all of Arrow's layouts of strings alike.
        for (column, key) in keys.columns.iter_mut().zip(&self.keys) {
            column.data_type = self.plan.flat_schema.field(key.column).data_type().clone();
        }
        let (count, keys) = keys.read(&stream, 0..keys.rows)?;
        spans.truncate(count);
        self.marks.lock().push(MarkedSpans { spans, keys });
        Ok(())
    }

    /// Samples `rows`, of which there is at least one, given the values of all the plan's `keys`.
    pub fn add_on_host(
        &self,
        batch: SampledBatch,
        rows: &RecordBatch,
        keys: &[ArrayRef],
    ) -> Result<()> {
        let (flat, (spans, picked)) =
            (self.plan.flatten(rows, keys)?, self.divide(batch, rows.num_rows()));
        let picked = UInt32Array::from(picked);
        let pick = |key: &SortKey| {
            Ok(compacted(&arrow::compute::take(flat.column(key.column), &picked, None)?))
        };
        let keys = self.keys.iter().map(pick).collect::<Result<_>>()?;
        self.marks.lock().push(MarkedSpans { spans, keys });
        Ok(())
    }

    /// The spans of a batch, and a row of each. Evenly spaced rows could all have one key, if keys recur.
    fn divide(&self, batch: SampledBatch, rows: usize) -> (Vec<Span>, Vec<u32>) {
        let count = (batch.weight * SPANS_PER_RANGE).div_ceil(self.heaviest);
        let spans = Span::divide(0..rows, batch.weight, count);
        let pick = |Span { rows, .. }: &Span| {
            let mut hasher = DefaultHasher::new();
            (batch, rows.start).hash(&mut hasher);
            (rows.start + hasher.finish() as usize % rows.len()) as u32
        };
        let picked = spans.iter().map(pick).collect();
        (spans, picked)
    }

    /// Ranges that hold every row once, in their order, and weigh about `heaviest` at most. Rows with equal
    /// keys are never divided, so a frequent key makes a heavier range, which then has no other sampled key.
    pub fn ranges(&self, heaviest: usize) -> Result<Vec<KeyRange>> {
        let marks = self.marks.lock();
        let mut ranges = vec![KeyRange::default()];
        if marks.is_empty() {
            return Ok(ranges);
        }
        let splitters = Splitters::new(&self.keys, &[marks.iter().collect()])?;
        let ties = splitters.ties()?;
        let (rows, weight) =
            ties.iter().fold((0, 0), |(rows, weight), it| (rows + it.rows, weight + it.weight));
        let count = weight.div_ceil(heaviest.max(1)).max(rows.div_ceil(MAX_ROWS / 2));
        let even = weight.div_ceil(count);
        for (before, tie) in std::iter::once(None).chain(ties.iter().map(Some)).zip(&ties) {
            let last = ranges.last_mut().expect("there is one from the start");
            let is_full = last.weight >= even || last.weight + tie.weight > heaviest + heaviest / 8;
            if let Some(before) = before.filter(|_| is_full) {
                last.upper = Some(splitters.keys_of(before));
                let lower = last.upper.clone();
                ranges.push(KeyRange { lower, upper: None, rows: tie.rows, weight: tie.weight });
            } else {
                (last.rows, last.weight) = (last.rows + tie.rows, last.weight + tie.weight);
            }
        }
        Ok(ranges)
    }
}
