use super::Words;
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

impl Stream {
    /// Sets the bit of each word that differs from the one before, of the first, and of the end.
    pub fn mark_heads(&self, words: &Words, heads: &Buffer<u32>) -> Result<()> {
        assert!(heads.len() > words.len() / 32, "the end has a bit too");
        let (grid, length) = (Grid::threads(words.len() + 1), count(words.len()));
        // SAFETY: each word has a bit, as has the end.
        unsafe { launch!(self, "mark_heads", grid, words.raw(self), length, self.address(heads)) }
    }

    /// The positions of the set bits, in order.
    pub fn list_bits(&self, bits: &Buffer<u32>) -> Result<Buffer<u32>> {
        let (grid, words) = (Grid::threads(bits.len()), count(bits.len()));
        let starts = self.zeros::<u64>(grid.blocks + 1)?;
        let (bits, starts_at) = (self.address(bits), self.address(&starts));
        // SAFETY: each block has a count.
        unsafe { launch!(self, "count_bits", grid, bits, words, starts_at)? };
        self.exclusive_sum(&starts)?;
        let total = self.read(&starts.slice(grid.blocks..grid.blocks + 1))?[0];
        let positions = self.alloc(total as usize)?;
        // SAFETY: there is a position for each bit that was counted.
        unsafe {
            launch!(self, "list_bits", grid, bits, words, starts_at, self.address(&positions))?
        };
        Ok(positions)
    }
}
