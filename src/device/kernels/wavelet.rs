use super::abi;
use super::{Fold, Prefixes};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A sequence of symbols in which kernels can select and count within any range of positions.
pub struct WaveletMatrix {
    words: Buffer<u64>,
    length: usize,
    levels: u32,
}

impl WaveletMatrix {
    /// For a kernel that asks about ranges within `length` positions.
    pub(super) fn raw(&self, stream: &Stream, length: usize) -> abi::WaveletMatrix {
        assert_eq!(self.length, length, "each position has a symbol");
        let words = stream.address(&self.words);
        abi::WaveletMatrix { words, length: count(length), levels: self.levels }
    }
}

impl Stream {
    /// Indexes the lowest `levels` bits of each of `symbols`, which are consumed as scratch space.
    pub fn build_wavelet_matrix(&self, symbols: Buffer<u32>, levels: u32) -> Result<WaveletMatrix> {
        assert!(levels <= u32::BITS);
        let (length, words) = (symbols.len(), symbols.len() / 32 + 2);
        let matrix = WaveletMatrix { words: self.alloc(words * levels as usize)?, length, levels };
        let (spare, ones) = (self.alloc::<u32>(length)?, self.alloc::<u64>(words)?);
        let (mut from, mut to) = (self.address(&symbols), self.address(&spare));
        let (grid, ones_at) = (Grid::threads(32 * words), self.address(&ones));
        for (level, bit) in (0..levels).rev().enumerate() {
            let level = self.address(&matrix.words.slice(level * words..(level + 1) * words));
            let (length, words) = (count(length), count(words));
            // SAFETY: there are `length` symbols, and a count for each word.
            unsafe { launch!(self, abi::count_level, grid, from, length, bit, words, ones_at)? };
            self.scan(
                Fold::Sum64,
                &ones.cast(),
                None,
                Prefixes { backward: false, exclusive: true },
            )?;
            // SAFETY: the counts are those of these symbols, so each gets a place of its own in `to`.
            unsafe {
                launch!(self, abi::split_level, grid, from, length, bit, words, ones_at, level, to)?
            };
            (from, to) = (to, from);
        }
        Ok(matrix)
    }
}
