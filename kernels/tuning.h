// Launch shapes, measured on an H100 with benches/kernels. Rust has them through kernels/bindings.
#pragma once

#include "platform.cuh"

// Block size of every kernel that has none of its own below.
constexpr u32 THREADS = 256;

// Rows per thread in kernels that fold a column into a few numbers.
constexpr u32 FOLD_ITEMS = 64;

// A scan's tile is as large as static shared memory allows: each costs a look-back.
constexpr u32 SCAN_BYTES_PER_THREAD = 184;
constexpr u32 SCAN_LOOK_BACK = 64;
constexpr u32 SCAN_BLOCKS_PER_SM = 4;
constexpr u32 SCAN_TILES_AHEAD = 96;

constexpr u32 RADIX_THREADS = 256;
constexpr u32 RADIX_BLOCKS_PER_SM = 2;
// Two tiles just fit an A100's shared memory. On the H100, 44 and 30 would gain 4 to 7%.
constexpr u32 RADIX_ITEMS_32 = 36;
constexpr u32 RADIX_ITEMS_64 = 24;

// A warp sorts or merges 32 * WARPSORT_ITEMS entries in its registers. Longer segments go to blocks
// of 2, 4, ... warps, one bin each; the last bin's blocks cut still longer ones into tiles.
constexpr u32 WARPSORT_ITEMS = 8;
constexpr u32 WARPSORT_BINS = 3;
constexpr u32 TILES_PER_SM = 4;
constexpr u32 MERGES_PER_SM = 6;

// Most fields in one packed key word.
constexpr u32 WORD_FIELDS = 16;

// Most columns in a key that is hashed, and the rows per thread when they are partitioned.
constexpr u32 HASH_KEY_COLUMNS = 32;
constexpr u32 PARTITION_ITEMS = 16;

// A block accumulates a tile of rows, through a cache of so many 32-bit digits of states.
constexpr u32 ACCUMULATE_TILE = 8192;
constexpr u32 GROUP_CACHE_DIGITS = 4096;
constexpr u32 ACCUMULATE_BLOCKS_PER_SM = 4;
constexpr u32 ACCUMULATORS_PER_LAUNCH = 8;

// Most columns that one expression reads, and most values that wait on its stack.
constexpr u32 EXPRESSION_COLUMNS = 32;
constexpr u32 EXPRESSION_DEPTH = 32;
// With more blocks, the kernels of dates and strings would spill registers.
constexpr u32 FUNCTION_BLOCKS_PER_SM = 4;

// Parquet. A thread parses a slice of a page. A block writes a tile of bytes or of values.
constexpr u32 SLICE_BYTES = 64;
constexpr u32 WAYPOINT_BYTES = 16;
constexpr u32 BYTE_TILE = 8192;
constexpr u32 VALUE_TILE = 4096;
constexpr u32 COPY_TILE = 32768;
constexpr u32 CHECKSUM_TILE = 32768;
constexpr u32 DELTA_THREADS = 512;
constexpr u32 PARSE_BLOCKS_PER_SM = 5;
constexpr u32 EXPAND_BLOCKS_PER_SM = 6;

// When a page is encoded, a thread copies a string of up to this length, and a warp a longer one.
constexpr u32 LONE_COPY_BYTES = 96;

// A scan's filter: the rows that a thread tests, and the most verdicts that one launch combines.
constexpr u32 SELECT_ITEMS = 16;
constexpr u32 MOST_CONJUNCTS = 16;
// Looking up only selected rows needs more registers than EXPAND_BLOCKS_PER_SM leaves.
constexpr u32 SELECTED_BLOCKS_PER_SM = 5;

// Zstandard: the blocks of a page that one block of threads decodes side by side (relay.cuh).
constexpr u32 RELAY_JOBS = 4;
constexpr u32 RELAYS_PER_SM = 6;
// The tiles of a page that are expanded at once.
constexpr u32 ZSTD_TILES_AT_ONCE = 6;

// Compression, which has not been timed. A warp compresses a piece of a page, with a hash table of
// 2^MATCH_HASH_BITS positions, into which it first enters the lead-in: the bytes before the piece.
constexpr u32 PIECE_BYTES = 32768;
constexpr u32 LEAD_IN_BYTES = 8192;
constexpr u32 MATCH_HASH_BITS = 13;

// Breadth-first search, with a block to an SM. A thread has BFS_ITEMS loads in flight. Top-down, a
// thread or a warp takes a vertex up to its degree here, and a block takes a piece of a larger one.
// Bottom-up, a warp draws BFS_DRAW vertices at a time.
constexpr u32 BFS_THREADS = 1024;
constexpr u32 BFS_ITEMS = 4;
constexpr u32 BFS_THREAD_DEGREE = 32;
constexpr u32 BFS_WARP_DEGREE = 256;
constexpr u32 BFS_PIECE = 4096;
constexpr u32 BFS_DRAW = 64;

// One edge top-down costs as much as scanning so many labels, or as so many edges beyond the
// frontier do bottom-up, which skips most of them.
constexpr u32 BFS_SCANNED_PER_EDGE = 8;
constexpr u32 BFS_SKIPPED_PER_EDGE = 18;
