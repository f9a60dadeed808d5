//! Holistic aggregates of one group whose pieces come in the ascending order of the value. The
//! copies of a value are then adjacent, though they may lie in several pieces.

use std::ops::Range;

use super::pieces::{Pieces, Slices, are_equal, row};
use crate::algorithms::fold::Spans;
use crate::algorithms::gather::take;
use crate::algorithms::sort::partitions_of;
use crate::algorithms::{Aggregate, Function, concat};
use crate::columns::{Column, Table};
use crate::device::kernels::{Index, Marks, Quantile, discrete_rank};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Finds each piece's distinct values, and whether an earlier piece had the first of them.
#[derive(Default)]
pub struct Seam {
    /// The last row that counted.
    last: Option<Table>,
}

/// The first counted row of each value in a piece.
pub struct Firsts {
    marks: Marks,
    /// Whether the first of these values was counted in an earlier piece.
    continues: bool,
}

impl Seam {
    pub fn cross(
        &mut self,
        stream: &Stream,
        aggregate: &Aggregate,
        piece: &Table,
    ) -> Result<Firsts> {
        let marks = first_copies(stream, aggregate, piece)?;
        let Some(last) = marks.positions.len().checked_sub(1) else {
            return Ok(Firsts { marks, continues: false });
        };
        let continues = match self.last.replace(marked_row(stream, piece, &marks, last)?) {
            Some(before) => {
                let first = marked_row(stream, piece, &marks, 0)?;
                are_equal(stream, &before, &first, &[aggregate.by_value()])?
            }
            None => false,
        };
        Ok(Firsts { marks, continues })
    }
}

impl Firsts {
    /// The ranks, among these rows, of the values that no earlier piece had.
    fn new_ranks(&self) -> Range<usize> {
        usize::from(self.continues)..self.marks.positions.len()
    }

    /// A bitmap of the rows, among so many, whose values no earlier piece had.
    pub fn new_rows(&self, stream: &Stream, rows: usize) -> Result<Buffer<u32>> {
        stream.mark_positions(&self.marks.positions.slice(self.new_ranks()), rows)
    }
}

/// A quantile keeps which of each piece's values count, and later fetches the one or two it needs.
#[derive(Default)]
pub struct QuantileTally {
    seam: Seam,
    ranks: Vec<Range<usize>>,
}

impl QuantileTally {
    pub fn add(&mut self, stream: &Stream, aggregate: &Aggregate, piece: &Table) -> Result<()> {
        self.ranks.push(if aggregate.is_distinct {
            self.seam.cross(stream, aggregate, piece)?.new_ranks()
        } else {
            0..aggregate.counted_rows(stream, piece)?.map_or(piece.rows, |it| it.positions.len())
        });
        Ok(())
    }

    pub fn finish(
        &self,
        stream: &Stream,
        slices: &mut Slices,
        pieces: &Pieces,
        aggregate: &Aggregate,
        quantile: Quantile,
    ) -> Result<Column> {
        let values: usize = self.ranks.iter().map(Range::len).sum();
        let Some(last) = values.checked_sub(1) else {
            return of_no_rows(stream, aggregate, pieces);
        };
        let place = quantile.fraction() * last as f64;
        let neighbours = place as usize..=place.ceil() as usize;
        let (ranks, among_them) = match quantile {
            Quantile::Median => (neighbours, quantile),
            Quantile::Interpolated(_) => (neighbours, Quantile::Interpolated(place.fract())),
            Quantile::Discrete { fraction, descending } => {
                let rank = discrete_rank(fraction, values);
                let rank = if descending { last - rank } else { rank };
                (rank..=rank, quantile)
            }
        };
        let rows = ranks.map(|rank| self.fetch(stream, slices, pieces, aggregate, rank));
        let rows = concat(stream, rows.collect::<Result<Vec<_>>>()?.iter())?;
        let function = Function::Quantile(among_them);
        of_all(stream, &Aggregate { function, ..aggregate.clone() }, &rows)
    }

    /// The row that holds the group's value of this rank.
    fn fetch(
        &self,
        stream: &Stream,
        slices: &mut Slices,
        pieces: &Pieces,
        aggregate: &Aggregate,
        mut rank: usize,
    ) -> Result<Table> {
        let mut number = 0;
        while rank >= self.ranks[number].len() {
            (rank, number) = (rank - self.ranks[number].len(), number + 1);
        }
        let (piece, rank) = (pieces.get(slices, number)?, self.ranks[number].start + rank);
        let counted = match aggregate.is_distinct {
            true => Some(first_copies(stream, aggregate, &piece)?),
            false => aggregate.counted_rows(stream, &piece)?,
        };
        match counted {
            Some(counted) => marked_row(stream, &piece, &counted, rank),
            None => row(stream, &piece, rank),
        }
    }
}

/// A mode keeps the most frequent value so far, and counts on with the last.
#[derive(Default)]
pub struct ModeTally {
    seam: Seam,
    /// A row of the mode so far, and how many copies it has.
    best: Option<(Table, u64)>,
    copies_of_last: u64,
}

impl ModeTally {
    pub fn add(
        &mut self,
        stream: &Stream,
        aggregate: &Aggregate,
        piece: &Table,
        descending: bool,
    ) -> Result<()> {
        let Firsts { marks, continues } = self.seam.cross(stream, aggregate, piece)?;
        if marks.positions.is_empty() {
            return Ok(());
        }
        let rows = aggregate.counted_rows(stream, piece)?;
        let scores = stream.score_runs(piece.rows, rows.as_ref(), &marks, descending)?;
        let of_runs = stream.alloc::<u64>(marks.positions.len())?;
        stream.gather_values(&scores.cast(), 8, &marks.positions, &of_runs.cast())?;

        let (mut most, mut winner) = (self.best.as_ref().map_or(0, |best| best.1), None);
        for (run, score) in stream.read(&of_runs)?.into_iter().enumerate() {
            let earlier = if run == 0 && continues { self.copies_of_last } else { 0 };
            self.copies_of_last = earlier + (score >> 32);
            if self.copies_of_last > most || (descending && self.copies_of_last == most) {
                (most, winner) = (self.copies_of_last, Some(run));
            }
        }
        if let Some(run) = winner {
            self.best = Some((marked_row(stream, piece, &marks, run)?, most));
        }
        Ok(())
    }

    pub fn finish(
        &self,
        stream: &Stream,
        pieces: &Pieces,
        aggregate: &Aggregate,
    ) -> Result<Column> {
        match &self.best {
            Some((row, _)) => of_all(stream, aggregate, row),
            None => of_no_rows(stream, aggregate, pieces),
        }
    }
}

fn first_copies(stream: &Stream, aggregate: &Aggregate, piece: &Table) -> Result<Marks> {
    aggregate.first_copies(stream, piece, &partitions_of(stream, piece, &[], None)?.heads)
}

fn marked_row(stream: &Stream, table: &Table, marks: &Marks, rank: usize) -> Result<Table> {
    take(stream, table, &marks.positions.slice(rank..rank + 1))
}

/// The result for a group in which no row counts, which any one of its rows gives too.
fn of_no_rows(stream: &Stream, aggregate: &Aggregate, pieces: &Pieces) -> Result<Column> {
    of_all(stream, aggregate, &row(stream, &pieces.first, 0)?)
}

/// The result for `rows` as one group.
fn of_all(stream: &Stream, aggregate: &Aggregate, rows: &Table) -> Result<Column> {
    let group = partitions_of(stream, rows, &[], None)?;
    let ranges = &stream.list_ranges(&group)?;
    aggregate.over(stream, rows, &Spans { ranges, heads: &group.heads, index: Index::ForwardScan })
}
