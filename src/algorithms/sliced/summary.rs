//! What a framed function must know of the rest of a split partition.
//!
//! The rows on each side of a piece are condensed to a *summary*, a short table of partials. With
//! one before it and one after it, the piece is a partition like any other.
//!
//! ```text
//!                                            the piece's frames may begin or end from here on
//!                                            v
//! earlier rows   1 1 2 3 3 3 4 5 5 6 6 6 6 6 7 7 7 8 9 9 | 9 9 10 ...
//! their summary  1                           7     8 9   | 9 9 10 ...
//! ```
//!
//! A frame takes all or none of a run of peers, unless it counts rows, and all or none of what lies
//! past the reach of its offsets. So each of those stretches is condensed by itself.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};

use super::partials::{KeysFrom, Partials, read_marks};
use crate::algorithms::fold::Spans;
use crate::algorithms::frame::{Edge, Frame};
use crate::algorithms::sort::{partitions_of, sorted_table};
use crate::algorithms::{Aggregate, SortKey, concat};
use crate::columns::{Column, Table, upload_column};
use crate::device::Stream;
use crate::device::kernels::{Partitions, Ranges};
use crate::error::{Bytes, Error, Result};

/// On the host, since a partition may have any number of pieces. With no columns it has no rows.
#[derive(Clone, Default)]
pub struct Summary(Vec<ArrayRef>);

impl Summary {
    pub fn upload(&self, stream: &Stream) -> Result<Option<Table>> {
        let columns =
            self.0.iter().map(|array| Ok(upload_column(stream, array)?.columns.remove(0)));
        let columns = columns.collect::<Result<_>>()?;
        Ok(self.0.first().map(|array| Table { rows: array.len(), columns }))
    }
}

/// The side of a piece on which some rows lie.
#[derive(Clone, Copy)]
pub enum Side {
    Before,
    After,
}

/// An aggregate over a frame. Its order and its frame name columns of the partials.
pub struct Summarizer {
    pub partials: Partials,
    order_by: Vec<SortKey>,
    frame: Frame,
    most_bytes: usize,
}

impl Summarizer {
    /// `input` shows the columns' types. A summary of over `most_bytes` is refused.
    pub fn new(
        aggregate: &Aggregate,
        order_by: &[SortKey],
        mut frame: Frame,
        input: &Table,
        most_bytes: usize,
    ) -> Summarizer {
        let mut keys = Vec::new();
        let mut renumber = |column: &mut usize| {
            keys.push(*column);
            *column = keys.len() - 1;
        };
        let mut order_by = order_by.to_vec();
        order_by.iter_mut().for_each(|key| renumber(&mut key.column));
        for edge in [&mut frame.start, &mut frame.end] {
            if let Edge::Values { target, .. } = edge {
                renumber(target);
            }
        }
        Summarizer { partials: Partials::new(aggregate, keys, input), order_by, frame, most_bytes }
    }

    /// The results for these `rows` of `piece`.
    pub fn run(
        &self,
        stream: &Stream,
        piece: &Table,
        around: &[Summary; 2],
        rows: Range<usize>,
    ) -> Result<Column> {
        let (before, after) = (around[0].upload(stream)?, around[1].upload(stream)?);
        let start = before.as_ref().map_or(0, |before| before.rows);
        let all =
            concat_present(stream, [before, Some(self.partials.lift(stream, piece)?), after])?;
        self.results(stream, &all.expect("a piece has rows"), start + rows.start..start + rows.end)
    }

    /// The results for these `rows` of a partition of partials.
    pub fn results(&self, stream: &Stream, partials: &Table, rows: Range<usize>) -> Result<Column> {
        let (partition, frames) = self.find_frames(stream, partials)?;
        let (ranges, index) = (&frames.slice(rows), self.frame.index());
        let spans = Spans { ranges, heads: &partition.heads, index };
        self.partials.over(stream, partials, self.frame, &spans)
    }

    pub fn sort(&self, stream: &Stream, partials: Table) -> Result<Table> {
        sorted_table(stream, &partials, &self.order_by)
    }

    /// Condenses `partials` for the rows that they lie on this `side` of.
    pub fn summarize(&self, stream: &Stream, partials: &Table, side: Side) -> Result<Summary> {
        let cuts = self.cuts(stream, partials, side)?;
        if cuts.len() < 2 {
            return Ok(Summary::default());
        }
        // The furthest keys, so that no offset can reach a part of the furthest stretch.
        let keys_from = if let Side::Before = side { KeysFrom::First } else { KeysFrom::Last };
        let summary = self.partials.condense(stream, partials, &cuts, keys_from)?;
        let fits = summary.bytes() <= self.most_bytes;
        match fits.then(|| summary.read(stream, 0..summary.rows)).transpose()? {
            Some((rows, columns)) if rows == summary.rows => Ok(Summary(columns)),
            _ => Err(Error::Unsupported(format!(
                "a frame, list, joined string or set of distinct values needs over {} of its partition at once",
                Bytes(self.most_bytes)
            ))),
        }
    }

    /// The ends of the stretches that frames can take. The nearest row's frame shows how far those
    /// beyond it reach, but for the margin by which an edge can move back.
    fn cuts(&self, stream: &Stream, partials: &Table, side: Side) -> Result<Vec<u32>> {
        let (rows, (partition, frames)) = (partials.rows, self.find_frames(stream, partials)?);
        let nearest = frames.read(stream, if let Side::Before = side { rows - 1 } else { 0 })?;
        let (edge, place, furthest) = match (side, self.frame.start, self.frame.end) {
            (Side::Before, Edge::Unbounded, end) => (end, nearest.end, Some(0)),
            (Side::Before, start, _) => (start, nearest.start, None),
            (Side::After, start, Edge::Unbounded) => (start, nearest.start, Some(rows)),
            (Side::After, _, end) => (end, nearest.end, None),
        };
        let key_of = |row: usize| {
            let (_, key) =
                partials.project([self.order_by[0].column]).read(stream, row..row + 1)?;
            Result::<_>::Ok(
                cast(&key[0], &DataType::Int64)?
                    .as_primitive::<Int64Type>()
                    .iter()
                    .next()
                    .flatten(),
            )
        };
        let reach = match side {
            Side::Before => place - edge.margin(place, |back| key_of(place - 1 - back))?..rows,
            Side::After => 0..place + edge.margin(rows - place, |ahead| key_of(place + ahead))?,
        };
        let heads = read_marks(stream, partition.peers.as_ref(), rows)?;
        let heads = reach.clone().filter(|row| heads.value(*row));
        let mut cuts: Vec<_> =
            heads.chain([reach.end]).chain(furthest).map(|cut| cut as u32).collect();
        cuts.sort_unstable();
        cuts.dedup();
        Ok(cuts)
    }

    fn find_frames(&self, stream: &Stream, partials: &Table) -> Result<(Partitions, Ranges)> {
        let peers_by = self.frame.needs_peers().then_some(&self.order_by[..]);
        let partition = partitions_of(stream, partials, &[], peers_by)?;
        let frames = self.frame.find(stream, partials, &self.order_by, &partition)?;
        Ok((partition, frames))
    }
}

/// Those of `tables` that there are, end to end.
pub fn concat_present<const N: usize>(
    stream: &Stream,
    tables: [Option<Table>; N],
) -> Result<Option<Table>> {
    let tables = tables.iter().flatten();
    tables.clone().next().map(|_| concat(stream, tables)).transpose()
}
