//! Compresses Parquet pages with Snappy or Zstandard. `docs/parquet-encoding.md` has the method.

#[cfg(test)]
mod tests;

use std::ops::Range;

pub use crate::device::kernels::compress::Codec;
use crate::device::kernels::compress::{PIECE_BYTES, Piece};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

/// The compressed form of page `i` is the concatenation of the ranges `pages[i]` of `bytes`.
pub struct Compressed {
    pub bytes: Buffer<u8>,
    pub pages: Vec<Vec<Range<usize>>>,
}

/// Makes a Snappy stream or a Zstandard frame of each of the `pages` of `input`, and waits for the
/// stream. The result depends only on a page's bytes.
///
/// The result takes about as much memory as the pages, and twice that is needed meanwhile.
pub fn compress(
    stream: &Stream,
    codec: Codec,
    input: &Buffer<u8>,
    pages: &[Range<usize>],
) -> Result<Compressed> {
    if let Some(size) = pages.iter().map(Range::len).find(|size| u32::try_from(*size).is_err()) {
        let why = format!("a page of {size} bytes is too large to compress: the limit is 4 GiB");
        return Err(Error::Unsupported(why));
    }
    let pieces: Vec<Piece> = pages.iter().flat_map(pieces_of).collect();
    let (bytes, ranges) = stream.compress_pieces(codec, input, &pieces)?;
    let mut ranges = ranges.into_iter();
    let pages = pages.iter().map(|page| ranges.by_ref().take(pieces_of(page).len()).collect());
    Ok(Compressed { bytes, pages: pages.collect() })
}

/// Cuts a page into pieces of about equal size, so that none is too short to repay its tables. An
/// empty page has one piece, which writes its header.
fn pieces_of(page: &Range<usize>) -> impl ExactSizeIterator<Item = Piece> {
    let count = page.len().div_ceil(PIECE_BYTES).max(1);
    let start_of = move |index: usize| page.start + page.len() * index / count;
    (0..count).map(move |i| Piece { page: page.clone(), bytes: start_of(i)..start_of(i + 1) })
}
