use super::abi;
use super::{Entries, Marks};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Compressed sparse rows: a list of neighbours for each vertex.
#[derive(Clone)]
pub struct Lists {
    pub(super) offsets: Buffer<u32>,
    pub(super) neighbours: Buffer<u32>,
}

impl Lists {
    pub fn vertices(&self) -> usize {
        self.offsets.len() - 1
    }
}

impl Stream {
    /// For each row, the number of the segment in which the permutation `rows` has it.
    pub fn number_by_segment(&self, rows: &Buffer<u32>, heads: &Marks) -> Result<Buffer<u32>> {
        let (numbers, length) = (self.alloc(rows.len())?, rows.len());
        let (rows, to) = (self.address(rows), self.address(&numbers));
        let (grid, heads) = (Grid::threads(length), self.raw_marks(Some(heads), length));
        // SAFETY: each row has a number and a head bit.
        unsafe { launch!(self, abi::number_by_segment, grid, rows, count(length), heads, to)? };
        Ok(numbers)
    }

    /// Each of `edges` has a vertex for its word and a neighbour for its row. They are in the order
    /// of their words.
    pub fn lists_of(&self, edges: &Entries, vertices: usize) -> Result<Lists> {
        let offsets = self.zeros(vertices + 1)?;
        self.add_offsets(edges, &offsets)?;
        Ok(Lists { offsets, neighbours: edges.rows.clone() })
    }

    /// As [`Self::lists_of`] for two sets of edges. The lists of each ascend, and so do the result's.
    pub fn merged_lists_of(&self, sides: [&Entries; 2], vertices: usize) -> Result<Lists> {
        let lists = [self.lists_of(sides[0], vertices)?, self.lists_of(sides[1], vertices)?];
        let neighbours = self.alloc(sides[0].len() + sides[1].len())?;
        for (side, edges) in sides.into_iter().enumerate() {
            let other = &lists[1 - side];
            let [starts, others, to] =
                [&other.offsets, &other.neighbours, &neighbours].map(|it| self.address(it));
            let (grid, length) = (Grid::threads(edges.len()), count(edges.len()));
            let (owners, own) = (self.address(&edges.words.bytes), self.address(&edges.rows));
            let yields = count(side);
            // SAFETY: each word is a vertex, and a position is the sum of one in each side.
            unsafe {
                launch!(
                    self,
                    abi::merge_lists,
                    grid,
                    owners,
                    own,
                    length,
                    starts,
                    others,
                    yields,
                    to
                )?
            };
        }
        // The merges are queued, so the first side's offsets are free to become those of both.
        let [Lists { offsets, .. }, _] = lists;
        self.add_offsets(sides[1], &offsets)?;
        Ok(Lists { offsets, neighbours })
    }

    /// Adds to the offset of each vertex, and of the end, how many of `edges` precede it.
    fn add_offsets(&self, edges: &Entries, offsets: &Buffer<u32>) -> Result<()> {
        assert_eq!(edges.words.width(), 4, "a vertex has 32 bits");
        let (owners, length) = (self.address(&edges.words.bytes), count(edges.len()));
        let (grid, vertices) = (Grid::threads(offsets.len()), count(offsets.len() - 1));
        // SAFETY: each edge has a word, and each vertex an offset, as has the end.
        unsafe {
            launch!(self, abi::add_offsets, grid, owners, length, vertices, self.address(offsets))
        }
    }
}
