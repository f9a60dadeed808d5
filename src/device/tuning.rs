//! The launch shapes of `kernels/tuning.h`, as sizes.

use super::kernels::abi;

pub const WARP: usize = abi::WARP as usize;
pub const THREADS: usize = abi::THREADS as usize;
/// The rows that one block of a folding kernel reads.
pub const FOLD_TILE: usize = THREADS * abi::FOLD_ITEMS as usize;
pub const SCAN_BYTES_PER_THREAD: usize = abi::SCAN_BYTES_PER_THREAD as usize;

pub const DIGIT_BITS: u32 = abi::DIGIT_BITS;
pub const DIGITS: usize = abi::DIGITS as usize;
pub const RADIX_THREADS: usize = abi::RADIX_THREADS as usize;
pub const RADIX_BLOCKS_PER_SM: usize = abi::RADIX_BLOCKS_PER_SM as usize;
pub const RADIX_TILE_32: usize = RADIX_THREADS * abi::RADIX_ITEMS_32 as usize;
pub const RADIX_TILE_64: usize = RADIX_THREADS * abi::RADIX_ITEMS_64 as usize;

/// The entries of a radix tile with words this wide, and the bytes of `RadixTile::Shared`.
pub fn radix_tile(word_bytes: usize) -> (usize, usize) {
    let entries = if word_bytes == 4 { RADIX_TILE_32 } else { RADIX_TILE_64 };
    (entries, entries * (word_bytes + 4) + RADIX_THREADS / WARP * DIGITS * 4)
}

/// The entries that one warp sorts or merges.
pub const SHARE: usize = WARP * abi::WARPSORT_ITEMS as usize;
pub const WARPSORT_BINS: usize = abi::WARPSORT_BINS as usize;
/// The most entries that one block sorts.
pub const WARPSORT_TILE: usize = SHARE << WARPSORT_BINS;

pub const WORD_FIELDS: usize = abi::WORD_FIELDS as usize;

#[cfg(feature = "datafusion")]
pub const HASH_KEY_COLUMNS: usize = abi::HASH_KEY_COLUMNS as usize;
/// The rows that one block partitions, and that it accumulates.
pub const PARTITION_TILE: usize = THREADS * abi::PARTITION_ITEMS as usize;
pub const ACCUMULATE_TILE: usize = abi::ACCUMULATE_TILE as usize;
pub const ACCUMULATORS_PER_LAUNCH: usize = abi::ACCUMULATORS_PER_LAUNCH as usize;

pub const EXPRESSION_COLUMNS: usize = abi::EXPRESSION_COLUMNS as usize;
pub const EXPRESSION_DEPTH: usize = abi::EXPRESSION_DEPTH as usize;

/// The bytes of a page that one thread parses.
pub const SLICE_BYTES: usize = abi::SLICE_BYTES as usize;
pub const WAYPOINT_BYTES: usize = abi::WAYPOINT_BYTES as usize;
/// The bytes that one block decompresses, the values that it decodes, and the bytes that it copies.
pub const BYTE_TILE: usize = abi::BYTE_TILE as usize;
pub const VALUE_TILE: usize = abi::VALUE_TILE as usize;
pub const COPY_TILE: usize = abi::COPY_TILE as usize;
/// The bytes whose checksum one block computes.
pub const CHECKSUM_TILE: usize = abi::CHECKSUM_TILE as usize;
pub const DELTA_THREADS: usize = abi::DELTA_THREADS as usize;
/// The rows that one block tests for a scan's filter.
pub const SELECT_TILE: usize = THREADS * abi::SELECT_ITEMS as usize;
pub const MOST_CONJUNCTS: usize = abi::MOST_CONJUNCTS as usize;
/// The Zstandard blocks that one block of threads decodes, and the tiles of a page under way.
pub const RELAY_JOBS: usize = abi::RELAY_JOBS as usize;
pub const ZSTD_TILES_AT_ONCE: usize = abi::ZSTD_TILES_AT_ONCE as usize;

pub const BFS_THREADS: usize = abi::BFS_THREADS as usize;
/// The most edges of a vertex that a warp takes, and that a block takes at a time.
pub const BFS_WARP_DEGREE: usize = abi::BFS_WARP_DEGREE as usize;
pub const BFS_PIECE: usize = abi::BFS_PIECE as usize;
