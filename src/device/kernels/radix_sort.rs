use super::abi;
use super::{Entries, Words};
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::*;
use crate::device::{Buffer, MAX_ROWS, Stream};
use crate::error::Result;

impl Stream {
    /// For each of the first `passes` digits, how many of `words` have each value.
    pub fn count_digits(&self, words: &Words, passes: usize) -> Result<Buffer<u32>> {
        assert!(passes <= words.width());
        let counts = self.zeros(passes * DIGITS)?;
        let kernel = words.choose(abi::count_digits_32, abi::count_digits_64);
        let (grid, length) = (Grid::blocks(words.len().div_ceil(FOLD_TILE)), count(words.len()));
        let (from, to) = (self.address(&words.bytes), self.address(&counts));
        // SAFETY: the kernel is that of the words' width, and `counts` has a row for each pass.
        unsafe { launch!(self, kernel, grid, from, length, count(passes), to)? };
        Ok(counts)
    }

    /// Moves words and rows into `sorted`, in the stable order of digit `pass`. No `rows` stands
    /// for 0, 1, 2, ... `counts` is what [`Self::count_digits`] gave for these words, in any order.
    pub fn radix_pass(
        &self,
        words: &Words,
        rows: Option<&Buffer<u32>>,
        counts: &Buffer<u32>,
        pass: usize,
        sorted: &Entries,
    ) -> Result<()> {
        let length = words.len();
        assert!(length <= MAX_ROWS && rows.iter().all(|rows| rows.len() == length));
        assert!(sorted.len() == length && sorted.words.width() == words.width());
        let (tile, shared_bytes) = radix_tile(words.width());
        let grid =
            Grid { threads: RADIX_THREADS, shared_bytes, ..Grid::blocks(length.div_ceil(tile)) };
        let status = self.zeros::<u32>(grid.blocks * DIGITS + 1)?;
        let abi::Entries { words: sorted_words, rows: sorted_rows } = sorted.raw(self);
        let pass = abi::RadixPass {
            words: self.address(&words.bytes),
            rows: self.address_or_null(rows),
            sorted_words,
            sorted_rows,
            digit_counts: self.address(&counts.slice(pass * DIGITS..(pass + 1) * DIGITS)),
            status: self.address(&status),
            length: count(length),
            shift: count(pass) * DIGIT_BITS,
        };
        // SAFETY: the counts add up to `length`, so every position lies in `sorted`. `status` is
        // zeroed and of the documented size, and the shared memory is that of RadixTile::Shared.
        unsafe { launch!(self, words.choose(abi::radix_pass_32, abi::radix_pass_64), grid, pass) }
    }
}
