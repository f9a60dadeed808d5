// The prefix sum that turns counts into positions.
#include "block_sum.cuh"
#include "look_back.cuh"
#include "tuning.h"

// Replaces each of `counts` by the sum of those before it, which must stay below 2^62.
// `next_tile` and `status`, a word per block, are zero at launch.
KERNEL(THREADS) exclusive_sum(u64* counts, u32 length, u32* next_tile, u64* status) {
  __shared__ u64 warp_totals[THREADS / WARP];
  __shared__ u64 before_tile;
  const u32 tile = draw_tile(next_tile);
  const u32 first = (tile * THREADS + threadIdx.x) * SCAN_ITEMS;

  u64 mine[SCAN_ITEMS];
  u64 my_total = 0;
#pragma unroll
  for (u32 i = 0; i < SCAN_ITEMS; i++) {
    mine[i] = first + i < length ? counts[first + i] : 0;
    my_total += mine[i];
  }
  const BlockSum<u64> sum = block_sum(my_total, warp_totals);

  if (threadIdx.x == 0) {
    const LookBack<u64> look_back{status + tile, 1};
    if (tile > 0) look_back.publish_own(sum.total);
    before_tile = tile > 0 ? look_back.sum_earlier() : 0;
    look_back.publish_through(before_tile + sum.total);
  }
  __syncthreads();  // Everyone reads what the first thread found.

  u64 running = before_tile + sum.before;
#pragma unroll
  for (u32 i = 0; i < SCAN_ITEMS; i++) {
    if (first + i < length) counts[first + i] = running;
    running += mine[i];
  }
}
