use std::ops::RangeInclusive;

use super::Words;
use super::abi;
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::{DIGITS, FOLD_TILE};
use crate::device::{Buffer, Stream};
use crate::error::Result;

impl Stream {
    /// The histogram of the digit at `shift`, over the words whose higher digits are `prefix`.
    pub fn count_next_digit(&self, words: &Words, prefix: u64, shift: u32) -> Result<Vec<u32>> {
        let counts = self.zeros::<u32>(DIGITS)?;
        let (grid, length) = (Grid::blocks(words.len().div_ceil(FOLD_TILE)), count(words.len()));
        let (words, to) = (words.raw(self), self.address(&counts));
        // SAFETY: each digit has a count.
        unsafe { launch!(self, abi::count_next_digit, grid, words, length, prefix, shift, to)? };
        self.read(&counts)
    }

    /// A bitmap of the words that lie in `range`.
    pub fn mark_between(&self, words: &Words, range: RangeInclusive<u64>) -> Result<Buffer<u32>> {
        let bits = self.alloc(words.len().div_ceil(32))?;
        let (grid, length) = (Grid::threads(words.len()), count(words.len()));
        let (words, to) = (words.raw(self), self.address(&bits));
        // SAFETY: each word has a bit.
        unsafe {
            launch!(self, abi::mark_between, grid, words, length, *range.start(), *range.end(), to)?
        };
        Ok(bits)
    }
}
