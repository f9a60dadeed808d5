//! Compression of the pieces of pages. `kernels/piece.cuh` explains what the kernels are given.

use std::ops::Range;

use super::abi;
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::WARP;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// The most bytes of a page that one warp compresses.
pub const PIECE_BYTES: usize = abi::PIECE_BYTES as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// Snappy's raw format, without framing.
    Snappy,
    Zstd,
}

/// Some `bytes` of a `page`. Both are ranges of the input.
pub struct Piece {
    pub page: Range<usize>,
    pub bytes: Range<usize>,
}

impl Piece {
    /// The room that suffices for the compressed form and its page's header, in either codec.
    fn slot_bytes(&self) -> usize {
        (self.bytes.len() + self.bytes.len() / 32 + 16).next_multiple_of(8)
    }

    fn raw(&self, input: &Buffer<u8>, slot: usize) -> abi::PagePiece {
        let Piece { page, bytes } = self;
        let bounds = [page.start, bytes.start, bytes.end, page.end, input.len()];
        assert!(bounds.is_sorted(), "a piece lies in its page, and the page in the input");
        assert!(bytes.len() <= PIECE_BYTES);
        abi::PagePiece {
            start: bytes.start as u64,
            slot: slot as u64,
            size: count(bytes.len()),
            bytes_before: count(bytes.start - page.start),
            page_size: count(page.len()),
            padding: 0,
        }
    }
}

impl Stream {
    /// Compresses each piece, and returns a buffer with the range of each in it. A page's stream or
    /// frame consists of its pieces in order. A page must be smaller than 4 GiB.
    pub fn compress_pieces(
        &self,
        codec: Codec,
        input: &Buffer<u8>,
        pieces: &[Piece],
    ) -> Result<(Buffer<u8>, Vec<Range<usize>>)> {
        let (mut slots, mut room) = (Vec::with_capacity(pieces.len()), 0);
        for piece in pieces {
            slots.push(room);
            room += piece.slot_bytes();
        }
        let raw = pieces.iter().zip(&slots).map(|(piece, slot)| piece.raw(input, *slot));
        let raw = self.write(raw.collect())?;
        let (output, scratch) = (self.alloc::<u8>(room)?, self.alloc::<u8>(2 * room)?);
        let sequence_counts = self.alloc::<u32>(pieces.len())?;
        let sizes = self.alloc::<u32>(pieces.len())?;
        let batch = abi::PieceBatch {
            input: self.address(input),
            pieces: self.address(&raw),
            scratch: self.address(&scratch),
            sequence_counts: self.address(&sequence_counts),
            output: self.address(&output),
            compressed_sizes: self.address(&sizes),
        };

        let grid = Grid { threads: WARP, ..Grid::blocks(pieces.len()) };
        let kernels = match codec {
            Codec::Snappy => [abi::match_snappy, abi::encode_snappy],
            Codec::Zstd => [abi::match_zstd, abi::encode_zstd],
        };
        for kernel in kernels {
            // SAFETY: each block reads only its piece's page, which lies in the input. The piece has
            // a count, a size, a slot of the output, and twice that slot of the scratch memory.
            unsafe { launch!(self, kernel, grid, batch)? };
        }
        let sizes = self.read(&sizes)?;
        let ranges = slots.into_iter().zip(sizes).map(|(slot, size)| slot..slot + size as usize);
        Ok((output, ranges.collect()))
    }
}
