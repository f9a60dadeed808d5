//! The launch shapes of `kernels/tuning.h`, read at compile time so that they are written once.

pub const WARP: usize = 32;
pub const THREADS: usize = tuned("THREADS");
/// The rows that one block of a folding kernel reads.
pub const FOLD_TILE: usize = THREADS * tuned("FOLD_ITEMS");
pub const SCAN_BYTES_PER_THREAD: usize = tuned("SCAN_BYTES_PER_THREAD");

pub const DIGIT_BITS: u32 = 8;
pub const DIGITS: usize = 1 << DIGIT_BITS;
pub const RADIX_THREADS: usize = tuned("RADIX_THREADS");
pub const RADIX_BLOCKS_PER_SM: usize = tuned("RADIX_BLOCKS_PER_SM");
pub const RADIX_TILE_32: usize = RADIX_THREADS * tuned("RADIX_ITEMS_32");
pub const RADIX_TILE_64: usize = RADIX_THREADS * tuned("RADIX_ITEMS_64");

/// The entries of a radix tile with words this wide, and the bytes of `RadixTile::Shared`.
pub fn radix_tile(word_bytes: usize) -> (usize, usize) {
    let entries = if word_bytes == 4 { RADIX_TILE_32 } else { RADIX_TILE_64 };
    (entries, entries * (word_bytes + 4) + RADIX_THREADS / WARP * DIGITS * 4)
}

/// The entries that one warp sorts or merges.
pub const SHARE: usize = WARP * tuned("WARPSORT_ITEMS");
pub const WARPSORT_BINS: usize = tuned("WARPSORT_BINS");
/// The most entries that one block sorts.
pub const WARPSORT_TILE: usize = SHARE << WARPSORT_BINS;

pub const WORD_FIELDS: usize = tuned("WORD_FIELDS");

pub const EXPRESSION_COLUMNS: usize = tuned("EXPRESSION_COLUMNS");
pub const EXPRESSION_DEPTH: usize = tuned("EXPRESSION_DEPTH");

/// The bytes of a page that one thread parses.
pub const SLICE_BYTES: usize = tuned("SLICE_BYTES");
pub const WAYPOINT_BYTES: usize = tuned("WAYPOINT_BYTES");
/// The bytes that one block decompresses, the values that it decodes, and the bytes that it copies.
pub const BYTE_TILE: usize = tuned("BYTE_TILE");
pub const VALUE_TILE: usize = tuned("VALUE_TILE");
pub const COPY_TILE: usize = tuned("COPY_TILE");
/// The bytes whose checksum one block computes.
pub const CHECKSUM_TILE: usize = tuned("CHECKSUM_TILE");
pub const DELTA_THREADS: usize = tuned("DELTA_THREADS");
/// The Zstandard blocks that one block of threads decodes, and the tiles of a page under way.
pub const RELAY_JOBS: usize = tuned("RELAY_JOBS");
pub const ZSTD_TILES_AT_ONCE: usize = tuned("ZSTD_TILES_AT_ONCE");

pub const BFS_THREADS: usize = tuned("BFS_THREADS");
/// The most edges of a vertex that a warp takes, and that a block takes at a time.
pub const BFS_WARP_DEGREE: usize = tuned("BFS_WARP_DEGREE");
pub const BFS_PIECE: usize = tuned("BFS_PIECE");

/// The number after ` NAME = `. A name that is missing stops the build.
const fn tuned(name: &str) -> usize {
    let mut text: &[u8] = include_bytes!("../../kernels/tuning.h");
    loop {
        if let Some(rest) = after(text, b" ")
            && let Some(rest) = after(rest, name.as_bytes())
            && let Some(mut digits) = after(rest, b" = ")
        {
            let mut value = 0;
            while let [digit @ b'0'..=b'9', rest @ ..] = digits {
                value = value * 10 + (*digit - b'0') as usize;
                digits = rest;
            }
            return value;
        }
        text = text.split_at(1).1;
    }
}

const fn after<'a>(mut text: &'a [u8], mut prefix: &[u8]) -> Option<&'a [u8]> {
    while let [wanted, more @ ..] = prefix {
        match text {
            [found, rest @ ..] if *found == *wanted => (text, prefix) = (rest, more),
            _ => return None,
        }
    }
    Some(text)
}
