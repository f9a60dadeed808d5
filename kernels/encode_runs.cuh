// Writes Parquet's hybrid of repeated and bit-packed runs. A thread takes a group of eight values.
// Neighbouring groups make one run if they repeat the same value, or if none of them repeats any.
// No run crosses a tile.
#pragma once

#include "page_body.cuh"

// The number of threads from this one to the next that `is_head`, or to the block's end. A barrier
// must pass before the next call.
DEVICE u32 threads_to_next_head(bool is_head) {
  __shared__ u32 heads[THREADS / WARP];
  const u32 of_warp = __ballot_sync(ALL_LANES, is_head);
  if (lane_id() == 0) heads[warp_id()] = of_warp;
  __syncthreads();  // A run may end in a later warp.

  u32 warp = warp_id(), later = of_warp & ~(2 * lanes_below() + 1);
  while (later == 0 && ++warp < THREADS / WARP) later = heads[warp];
  return (later == 0 ? THREADS : warp * WARP + __ffs(later) - 1) - threadIdx.x;
}

// Appends `count` values of `width` bits, from 1 to 31. A group takes at most `2 + width` bytes.
template <class Get>
DEVICE void append_runs(PageBody& body, u32 count, u32 width, Get value_of) {
  constexpr u32 GROUP = 8, MIXED = ~0u;
  __shared__ u32 repeated_by[THREADS];
  for (u32 tile = 0; tile < count; tile += GROUP * THREADS) {
    const u32 first = tile + GROUP * threadIdx.x, left = count - lesser(first, count);
    u32 values[GROUP], repeated = 0;
#pragma unroll
    for (u32 i = 0; i < GROUP; i++) {
      values[i] = i < left ? value_of(first + i) : 0;
      if (i < left) repeated = i == 0 || values[i] == repeated ? values[i] : MIXED;
    }
    repeated_by[threadIdx.x] = repeated;
    __syncthreads();  // Each thread compares its group with the one before.

    const bool is_head = left == 0 || threadIdx.x == 0 || repeated_by[threadIdx.x - 1] != repeated;
    const u32 groups = threads_to_next_head(is_head);
    const u32 header = repeated == MIXED ? groups << 1 | 1 : lesser(GROUP * groups, left) << 1;
    const u32 value_bytes = repeated == MIXED ? width : is_head ? divide_up(width, 8) : 0;
    const u32 bytes = left == 0 ? 0 : (is_head ? varint_size(header) : 0) + value_bytes;
    BitPacker out(body.claim_for_thread(bytes));
    if (bytes == 0) continue;
    if (is_head) out.put_varint(header);
    if (repeated == MIXED) {
#pragma unroll
      for (const u32 value : values) out.put(value, width);
    } else {
      out.put(repeated, 8 * value_bytes);
    }
  }
}
