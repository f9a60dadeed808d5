// Partitions rows by the high bits of their hashes. The work on a large hash table then stays
// within a part of it that fits the cache. A block has a thread for each partition.
#include "block_sum.cuh"
#include "key_columns.cuh"
#include "unit.cuh"

DEVICE u32 partition_of(u32 hash) { return u32(u64(hash) * THREADS >> 32); }

DEVICE u64 row_in_tile(u32 item) {
  return (u64(blockIdx.x) * PARTITION_ITEMS + item) * THREADS + threadIdx.x;
}

// Writes each row's hash, and adds the rows of each partition to `sizes`.
KERNEL(THREADS)
hash_rows(const __grid_constant__ KeyColumns keys, u32 rows, u32* hashes, u32* sizes) {
  __shared__ u32 counts[THREADS];
  counts[threadIdx.x] = 0;
  __syncthreads();  // Each thread counts in any partition.
  for (u32 item = 0; item < PARTITION_ITEMS && row_in_tile(item) < rows; item++) {
    const u32 hash = keys.hash(u32(row_in_tile(item)));
    hashes[row_in_tile(item)] = hash;
    atomicAdd(&counts[partition_of(hash)], 1u);
  }
  __syncthreads();  // Each thread passes on the count of one partition.
  atomicAdd(&sizes[threadIdx.x], counts[threadIdx.x]);
}

// A row's number before and after the rows are partitioned.
struct alignas(8) Move {
  u32 from, to;
};

// Lists the moves, and makes those of `hashes`. `taken` is zero at launch. A tile's moves are in
// the order of their partitions, so adjacent threads write adjacent places and read from one tile.
KERNEL(THREADS)
list_moves(const u32* hashes, u32 rows, const u32* sizes, u32* taken, Move* moves,
           u32* moved_hashes) {
  __shared__ u32 size_totals[THREADS / WARP], count_totals[THREADS / WARP];
  __shared__ u32 cursors[THREADS], shifts[THREADS];
  __shared__ u16 sources[PARTITION_ITEMS * THREADS];
  const u32 first = blockIdx.x * PARTITION_ITEMS * THREADS;
  const u32 length = lesser(rows - first, PARTITION_ITEMS * THREADS);
  auto for_my_items = [&](auto work) {
#pragma unroll 8
    for (u32 i = threadIdx.x; i < length; i += THREADS) work(i);
  };

  cursors[threadIdx.x] = 0;
  const u32 partition_start = block_sum(sizes[threadIdx.x], size_totals).before;
  for_my_items([&](u32 i) { atomicAdd(&cursors[partition_of(hashes[first + i])], 1u); });
  __syncthreads();  // Each thread takes room for the tile's rows of one partition.
  const u32 count = cursors[threadIdx.x], start = block_sum(count, count_totals).before;
  cursors[threadIdx.x] = start;
  shifts[threadIdx.x] = partition_start + atomicAdd(&taken[threadIdx.x], count) - start;
  __syncthreads();  // Each thread moves the cursors of its rows' partitions.
  for_my_items(
      [&](u32 i) { sources[atomicAdd(&cursors[partition_of(hashes[first + i])], 1u)] = u16(i); });
  __syncthreads();  // Each thread lists moves of other threads' rows.
  for_my_items([&](u32 i) {
    const u32 from = first + sources[i], hash = hashes[from], to = i + shifts[partition_of(hash)];
    moves[first + i] = {from, to};
    moved_hashes[to] = hash;
  });
}

// Moves values of `units` units each. A block takes a tile, whose values its cache then holds.
KERNEL(THREADS)
move_values(const void* values, u32 unit_bytes, u32 units, const Move* moves, u32 rows, void* out) {
  with_unit(unit_bytes, [&](auto unit) {
    using Unit = decltype(unit);
    const Unit* __restrict__ from = static_cast<const Unit*>(values);
    Unit* __restrict__ to = static_cast<Unit*>(out);
    for (u32 part = 0; part < units; part++) {
#pragma unroll 8
      for (u32 item = 0; item < PARTITION_ITEMS; item++) {
        if (row_in_tile(item) >= rows) continue;
        const Move move = moves[row_in_tile(item)];
        to[u64(move.to) * units + part] = from[u64(move.from) * units + part];
      }
    }
  });
}

// Moves bits. `out` is all ones at launch, as most of a validity bitmap is.
KERNEL(THREADS) move_bits(const u32* bits, const Move* moves, u32 rows, u32* out) {
  if (thread_in_grid() >= rows) return;
  const Move move = moves[thread_in_grid()];
  if (!bit_at(bits, move.from)) atomicAnd(&out[move.to / 32], ~(1u << move.to % 32));
}
