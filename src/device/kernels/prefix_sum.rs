use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::SCAN_TILE;
use crate::device::{Buffer, Stream};
use crate::error::Result;

impl Stream {
    /// Replaces each of `counts` by the sum of those before it.
    pub fn exclusive_sum(&self, counts: &Buffer<u64>) -> Result<()> {
        let grid = Grid::blocks(counts.len().div_ceil(SCAN_TILE));
        let zeros = self.zeros::<u64>(grid.blocks + 1)?;
        let (status, next_tile) = (self.address(&zeros) + 8, self.address(&zeros));
        let (counts, length) = (self.address(counts), count(counts.len()));
        // SAFETY: the counter and a word for each block are zeroed.
        unsafe { launch!(self, "exclusive_sum", grid, counts, length, next_tile, status) }
    }
}
