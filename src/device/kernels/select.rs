use std::ops::Range;

use super::{Marks, abi};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{MOST_CONJUNCTS, SELECT_TILE};
use crate::device::{Buffer, MAX_ROWS, Stream};
use crate::error::Result;

/// Which rows pass one conjunct of a filter.
pub struct Verdicts {
    /// A bit for each row, or for each dictionary entry.
    pub bits: Buffer<u32>,
    /// Each row's entry, if the bits are a dictionary's. Every code must have a bit.
    pub codes: Option<Buffer<u32>>,
}

/// The rows that pass a filter.
pub struct SelectedRows {
    marks: Marks,
    among: usize,
    /// How many rows are selected up to the end of each tile.
    totals: Vec<u32>,
}

impl SelectedRows {
    pub fn count(&self) -> usize {
        self.marks.positions.len()
    }

    /// The number of rows that were tested.
    pub fn among(&self) -> usize {
        self.among
    }

    /// The gather map of the selected rows.
    pub fn positions(&self) -> &Buffer<u32> {
        &self.marks.positions
    }

    /// Whether any row is selected in the tiles that hold `rows`, which are not empty.
    pub fn has_any_near(&self, rows: Range<usize>) -> bool {
        let before = (rows.start / SELECT_TILE).checked_sub(1).map_or(0, |tile| self.totals[tile]);
        self.totals[(rows.end - 1) / SELECT_TILE] > before
    }

    pub(super) fn raw(&self, stream: &Stream) -> abi::Marks {
        stream.raw_marks(Some(&self.marks), self.among)
    }
}

impl Stream {
    /// Selects those of `rows` rows that pass all `conjuncts`, and waits to learn how many do.
    pub fn select_rows(&self, conjuncts: &[Verdicts], rows: usize) -> Result<SelectedRows> {
        assert!((1..=MAX_ROWS).contains(&rows) && conjuncts.len() <= MOST_CONJUNCTS);
        let mut raw = [abi::Verdicts { bits: 0, codes: 0 }; MOST_CONJUNCTS];
        for (raw, Verdicts { bits, codes }) in raw.iter_mut().zip(conjuncts) {
            assert!(rows <= codes.as_ref().map_or(32 * bits.len(), Buffer::len));
            (raw.bits, raw.codes) = (self.address(bits), self.address_or_null(codes.as_ref()));
        }
        let conjunction =
            abi::Conjunction { conjuncts: raw, count: count(conjuncts.len()), rows: count(rows) };

        let (tiles, words) = (rows / SELECT_TILE + 1, rows / 32 + 1);
        let (counts, block) = (self.zeros::<u32>(2 * tiles + 1)?, self.alloc(2 * words + rows)?);
        let [totals, links] = [0..tiles, tiles..counts.len()].map(|range| counts.slice(range));
        let [bits, ranks, positions] =
            [0..words, words..2 * words, 2 * words..block.len()].map(|range| block.slice(range));
        let to = [&links, &totals, &bits, &ranks, &positions].map(|buffer| self.address(buffer));
        let grid = Grid::blocks(tiles);
        // SAFETY: each tile has a link and a total, each row a verdict and room for its position,
        // and the end has a bit and a rank too.
        unsafe {
            launch!(self, abi::select_rows, grid, conjunction, to[0], to[1], to[2], to[3], to[4])?
        };
        let totals = self.read_asleep(&totals)?;
        let positions = positions.slice(0..totals[tiles - 1] as usize);
        Ok(SelectedRows { marks: Marks { bits, ranks, positions }, among: rows, totals })
    }
}
