use super::abi;
use super::unit_of;
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::THREADS;
use crate::device::{Buffer, Stream};
use crate::error::Result;

const ELEMENTS_PER_BLOCK: usize = 16 * THREADS;
const MOST_LAYERS: usize = 1024;

/// One of the pieces that a concatenation lays end to end.
pub struct Piece<'a> {
    /// `None` is a bitmap of ones.
    pub source: Option<&'a Buffer<u8>>,
    pub rows: usize,
    /// For views, where the piece's heap lies in the concatenated heap.
    pub heap_start: usize,
}

impl Stream {
    pub fn concat_values(&self, pieces: &[Piece], width: usize) -> Result<Buffer<u8>> {
        let unit = unit_of(width);
        let (list, grid, units) = self.list_pieces(pieces, width / unit, 8 * unit)?;
        let out = self.alloc(units * unit)?;
        // SAFETY: the sources have the listed lengths, and `out` has their sum.
        unsafe {
            launch!(
                self,
                abi::concat_values,
                grid,
                self.address(&list),
                count(unit),
                self.address(&out)
            )?
        };
        Ok(out)
    }

    pub fn concat_views(&self, pieces: &[Piece]) -> Result<Buffer<u8>> {
        let (list, grid, views) = self.list_pieces(pieces, 1, 128)?;
        let out = self.alloc(views * 16)?;
        // SAFETY: the sources have the listed lengths, and `out` has their sum.
        unsafe { launch!(self, abi::concat_views, grid, self.address(&list), self.address(&out))? };
        Ok(out)
    }

    pub fn concat_bits(&self, pieces: &[Piece]) -> Result<Buffer<u32>> {
        let (list, grid, bits) = self.list_pieces(pieces, 1, 1)?;
        let out = self.zeros(bits.div_ceil(32))?;
        // SAFETY: the sources have the listed lengths in whole words, and `out` has their sum.
        unsafe { launch!(self, abi::concat_bits, grid, self.address(&list), self.address(&out))? };
        Ok(out)
    }

    /// Returns the list on the device, the grid for it, and the number of elements in all.
    fn list_pieces(
        &self,
        pieces: &[Piece],
        elements_per_row: usize,
        element_bits: usize,
    ) -> Result<(Buffer<abi::Piece>, Grid, usize)> {
        let (mut list, mut total, mut longest) = (Vec::with_capacity(pieces.len()), 0, 0);
        for piece in pieces {
            let length = piece.rows * elements_per_row;
            let holds_them = |source: &Buffer<u8>| source.len() * 8 >= length * element_bits;
            assert!(piece.source.map_or(element_bits == 1, holds_them), "a piece has its rows");
            list.push(abi::Piece {
                source: self.address_or_null(piece.source),
                start: total as u64,
                length: length as u64,
                heap_start: piece.heap_start as u64,
            });
            total += length;
            longest = longest.max(length);
        }
        let layers = longest.div_ceil(ELEMENTS_PER_BLOCK).clamp(1, MOST_LAYERS);
        Ok((self.write_async(&list)?, Grid { layers, ..Grid::blocks(pieces.len()) }, total))
    }
}
