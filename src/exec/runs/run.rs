//! Sorted rows that wait on the host.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::compute::take;

use super::RunStore;
use super::block::Block;
use crate::columns::Piece;
use crate::cost::weight;
use crate::error::Result;
use crate::exec::splitters::{MarkedSpans, Span};
use crate::exec::{Download, Leftover};

/// A slice has about this many spans. More make slices more even, and let more runs merge at once.
const SPANS_IN_A_SLICE: usize = 512;
/// The least weight of a span. Below it, the marks would be a notable part of the run.
const LIGHTEST_SPAN: usize = 1 << 10;

#[derive(Default)]
pub struct Run {
    pub rows: usize,
    /// The largest splitter error, as a weight: that of the heaviest span less its last row.
    pub split_error: usize,
    pub marks: Vec<MarkedSpans>,
    /// The blocks that have not been merged yet, each with its range of rows.
    blocks: VecDeque<(Range<usize>, Block)>,
}

impl Run {
    /// Waits for `download` and appends its rows, with marks for slices of about `slice_weight`.
    pub fn extend(
        &mut self,
        store: &RunStore,
        download: Download,
        slice_weight: usize,
    ) -> Result<()> {
        for batches in download.batches() {
            let batches = batches.map_err(|error| error.losing_rows("a download"))?;
            batches.iter().try_for_each(|batch| self.append(store, batch, slice_weight))?;
        }
        Ok(())
    }

    fn append(&mut self, store: &RunStore, batch: &RecordBatch, slice_weight: usize) -> Result<()> {
        let rows = self.rows..self.rows + batch.num_rows();
        let (block, bytes) = Block::keep(&*store.host, batch.columns())?;
        let weight = weight(rows.len(), bytes);
        let span_weight = LIGHTEST_SPAN.max(slice_weight / SPANS_IN_A_SLICE);
        let spans = Span::divide(rows.clone(), weight, weight.div_ceil(span_weight));

        let lasts = spans.iter().map(|span| (span.rows.end - 1 - rows.start) as u64);
        let lasts = UInt64Array::from_iter_values(lasts);
        let keys = store.keys.iter().map(|key| {
            let marks = take(batch.column(key.column), &lasts, None)?;
            // A mark must not keep its block's strings alive.
            Ok(marks.as_binary_view_opt().map_or(Arc::clone(&marks), |it| Arc::new(it.gc())))
        });
        let keys = keys.collect::<Result<_>>()?;

        self.split_error =
            self.split_error.max(spans[0].weight - spans[0].weight / spans[0].rows.len());
        self.rows = rows.end;
        self.marks.push(MarkedSpans { spans, keys });
        self.blocks.push_back((rows, block));
        Ok(())
    }

    /// Reads `columns` of `rows`, as one piece for each block that holds some of them.
    pub fn read(
        &self,
        rows: Range<usize>,
        columns: impl Iterator<Item = usize> + Clone,
    ) -> Result<Vec<Piece>> {
        let first = self.blocks.partition_point(|(own, _)| own.end <= rows.start);
        let blocks = self.blocks.range(first..);
        let blocks = blocks.take_while(|(own, _)| own.start.max(rows.start) < rows.end);
        let pieces = blocks.map(|(own, block)| {
            let within = rows.start.max(own.start) - own.start..rows.end.min(own.end) - own.start;
            block.read(columns.clone(), within)
        });
        pieces.collect()
    }

    pub fn release_before(&mut self, row: usize) {
        while self.blocks.pop_front_if(|(own, _)| own.end <= row).is_some() {}
    }

    /// Reads the rows from `first` on, one batch at a time, with the schema of the sink's input.
    pub fn read_back(mut self, store: &Arc<RunStore>, first: usize, batch_rows: usize) -> Leftover {
        let store = Arc::clone(store);
        Box::new((first..self.rows).step_by(batch_rows).map(move |start| {
            self.release_before(start);
            let pieces =
                self.read(start..self.rows.min(start + batch_rows), 0..store.types.len())?;
            let batches = pieces.into_iter().map(|piece| store.plan.payload.restore_piece(piece));
            Ok(batches.collect::<Result<Vec<_>>>()?.concat())
        }))
    }
}
