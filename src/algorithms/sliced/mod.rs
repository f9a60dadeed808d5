//! Windows and groups over sorted rows that come to the device a slice at a time.
//!
//! ```text
//! slices      |a a b b b|b c c d d|d d d d d|d d d e e|e f f|
//! steps        a a|b b b b c c|d d|d d d d d|d d d|e e e|f f|
//!                              `---- pieces -----'
//! ```
//!
//! A step takes whole partitions, and holds the last back in case the next slice has more of it. A
//! partition that outgrows a slice is taken in *pieces* instead: a first pass notes what each piece
//! must know of the others (`summary.rs`, `ranks.rs`), and a second computes the results.

mod group;
mod ordered;
mod partials;
mod pieces;
mod ranks;
mod summary;
#[cfg(test)]
mod tests;
mod window;

use std::sync::Arc;

use self::pieces::{Pending, Slices};
use self::window::SplitWindow;
use super::aggregation::FinalAggregation;
use super::{Groups, Selection, SortKey, Window};
use crate::columns::Table;
use crate::device::Stream;
use crate::error::Result;

/// Work in which no partition or group depends on another.
#[derive(Clone)]
pub enum Segmented {
    Window(Arc<Window>),
    Groups(Arc<Groups>),
    Aggregation(Arc<FinalAggregation>),
}

impl Segmented {
    /// The order that the slices must have. Rows that tie in it stay as they arrived.
    pub fn order(&self) -> Vec<SortKey> {
        let within = match self {
            Segmented::Window(window) => &window.order_by,
            Segmented::Groups(groups) => group::order_within(groups),
            Segmented::Aggregation(_) => &[],
        };
        [self.keys(), within].concat()
    }

    pub fn keys(&self) -> &[SortKey] {
        match self {
            Segmented::Window(window) => &window.partition_by,
            Segmented::Groups(groups) => &groups.keys,
            Segmented::Aggregation(aggregation) => &aggregation.order,
        }
    }

    fn run_whole(&self, stream: &Stream, table: &Table) -> Result<Selection> {
        match self {
            Segmented::Window(window) => window.run_sorted(stream, table),
            Segmented::Groups(groups) => groups.run(stream, table),
            Segmented::Aggregation(aggregation) => aggregation.run(stream, table),
        }
    }
}

pub struct Sliced {
    work: Segmented,
    slice_bytes: usize,
    progress: Progress,
}

enum Progress {
    Between(Pending),
    /// A partition is out up to this place, which is past its first piece.
    Within(Arc<SplitWindow>, Place),
}

#[derive(Clone, Copy)]
struct Place {
    piece: usize,
    row: usize,
    /// The most rows that one step takes of a piece.
    stride: usize,
}

/// Any rows of the result, and what is left to do after them.
type Step = (Option<Selection>, Progress);

impl Sliced {
    /// A step works on up to twice `slice_bytes` of rows, which is the size of the largest slice.
    pub fn new(work: Segmented, slice_bytes: usize) -> Sliced {
        Sliced { work, slice_bytes, progress: Progress::Between(Pending::default()) }
    }

    /// Passes the next rows of the result to `then`, or returns `None` at the end. Waits for the
    /// device. An error, even one of `then`, loses no rows.
    pub fn next<T>(
        &mut self,
        stream: &Stream,
        slices: &mut Slices,
        then: impl FnOnce(Selection) -> Result<T>,
    ) -> Result<Option<T>> {
        while let Some((result, progress)) = self.step(stream, slices)? {
            if let Some(result) = result.filter(|result| result.len() > 0) {
                let output = then(result)?;
                self.progress = progress;
                return Ok(Some(output));
            }
            self.progress = progress;
        }
        Ok(None)
    }

    /// The first slice that may still be asked for.
    pub fn earliest(&self) -> usize {
        match &self.progress {
            Progress::Between(pending) => pending.next,
            Progress::Within(split, place) => split.pieces.slice_of(place.piece),
        }
    }

    /// The partitions that have no output yet: some held rows, and the slices from this one on.
    /// `None` while a partition has only some of its output.
    pub fn remainder(&self) -> Option<(Option<Table>, usize)> {
        match &self.progress {
            Progress::Between(Pending { held, next, .. }) => Some((held.clone(), *next)),
            Progress::Within(..) => None,
        }
    }

    /// Notes that the slices of the [`Self::remainder`] have been cut anew, to half their size.
    pub fn halve(&mut self) {
        self.slice_bytes /= 2;
    }

    /// Takes fewer rows at a time of a partition that is half out, whose slices cannot be cut anew.
    /// Tells whether it could.
    pub fn shorten_steps(&mut self) -> bool {
        let Progress::Within(split, place) = &mut self.progress else { return false };
        let rows = place.stride.min(split.pieces.rows_of(place.piece) - place.row);
        place.stride = rows.div_ceil(2).next_multiple_of(Table::CUT_ROWS);
        rows > Table::CUT_ROWS
    }

    fn step(&self, stream: &Stream, slices: &mut Slices) -> Result<Option<Step>> {
        let pending = match &self.progress {
            Progress::Within(split, place) => {
                return run_piece(stream, slices, Arc::clone(split), *place).map(Some);
            }
            Progress::Between(pending) => pending,
        };
        if let Some((whole, rest)) = pending.split_off_whole(stream)? {
            let result = self.work.run_whole(stream, &whole)?;
            return Ok(Some((Some(result), Progress::Between(rest))));
        }
        let Some(longer) = pending.extended(stream, slices, self.work.keys())? else {
            return Ok(None);
        };
        if pending.held.is_some() && longer.is_one_partition_over(self.slice_bytes) {
            drop(longer);
            return self.split(stream, slices, pending).map(Some);
        }
        Ok(Some((None, Progress::Between(longer))))
    }

    fn split(&self, stream: &Stream, slices: &mut Slices, pending: &Pending) -> Result<Step> {
        match &self.work {
            Segmented::Window(window) => {
                let split = SplitWindow::survey(stream, slices, window, pending, self.slice_bytes)?;
                run_piece(
                    stream,
                    slices,
                    Arc::new(split),
                    Place { piece: 0, row: 0, stride: usize::MAX },
                )
            }
            Segmented::Groups(groups) => {
                let (result, rest) = group::run(stream, slices, groups, pending, self.slice_bytes)?;
                Ok((Some(result), Progress::Between(rest)))
            }
            // The states of one group merge into a single row.
            Segmented::Aggregation(aggregation) => {
                let mut merged = pending.clone();
                merged.held = Some(aggregation.merge.run(stream, pending.start())?);
                let longer = merged.extended(stream, slices, &aggregation.order)?;
                Ok((None, Progress::Between(longer.expect("rows are held"))))
            }
        }
    }
}

fn run_piece(
    stream: &Stream,
    slices: &mut Slices,
    split: Arc<SplitWindow>,
    Place { piece, row, stride }: Place,
) -> Result<Step> {
    let rows = split.pieces.rows_of(piece);
    let end = rows.min(row.saturating_add(stride));
    let result = Some(split.run(stream, slices, piece, row..end)?);
    if end < rows {
        return Ok((result, Progress::Within(split, Place { piece, row: end, stride })));
    }
    if piece + 1 < split.pieces.count() {
        return Ok((result, Progress::Within(split, Place { piece: piece + 1, row: 0, stride })));
    }
    Ok((result, Progress::Between(split.pieces.rest.clone())))
}
