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

// Writes each row's place among the partitioned rows. `taken` is zero at launch. A tile's rows of
// one partition are adjacent there, so that the cache joins the writes of a scatter.
KERNEL(THREADS) place_rows(const u32* hashes, u32 rows, const u32* sizes, u32* taken, u32* places) {
  __shared__ u32 warp_totals[THREADS / WARP];
  __shared__ u32 counts[THREADS], starts[THREADS];
  counts[threadIdx.x] = 0;
  const u32 partition_start = block_sum(sizes[threadIdx.x], warp_totals).before;

  u32 partitions[PARTITION_ITEMS], ranks[PARTITION_ITEMS];
#pragma unroll
  for (u32 item = 0; item < PARTITION_ITEMS; item++) {
    partitions[item] = row_in_tile(item) < rows ? partition_of(hashes[row_in_tile(item)]) : 0;
  }
#pragma unroll
  for (u32 item = 0; item < PARTITION_ITEMS; item++) {
    ranks[item] = row_in_tile(item) < rows ? atomicAdd(&counts[partitions[item]], 1u) : 0;
  }
  __syncthreads();  // Each thread takes room for the tile's rows of one partition.
  starts[threadIdx.x] = partition_start + atomicAdd(&taken[threadIdx.x], counts[threadIdx.x]);
  __syncthreads();  // Each thread reads the starts of its rows' partitions.
#pragma unroll
  for (u32 item = 0; item < PARTITION_ITEMS; item++) {
    if (row_in_tile(item) < rows)
      places[row_in_tile(item)] = starts[partitions[item]] + ranks[item];
  }
}

// Moves values of `units` units each to their `places`, a thread for each unit.
KERNEL(THREADS)
scatter_values(const void* values, u32 unit_bytes, u32 units, const u32* places, u32 length,
               void* out) {
  const u64 i = thread_in_grid();
  if (i >= u64(length) * units) return;
  const u64 to = units == 1 ? places[i] : u64(places[i / units]) * units + i % units;
  with_unit(unit_bytes, [&](auto unit) {
    using Unit = decltype(unit);
    static_cast<Unit*>(out)[to] = static_cast<const Unit*>(values)[i];
  });
}

// Moves bits to their `places`. `out` is all ones at launch, as most of a validity bitmap is.
KERNEL(THREADS) scatter_bits(const u32* bits, const u32* places, u32 length, u32* out) {
  const u64 i = thread_in_grid();
  if (i < length && !bit_at(bits, u32(i))) atomicAnd(&out[places[i] / 32], ~(1u << places[i] % 32));
}
