// Sums across a warp and across a block.
#pragma once

#include "platform.cuh"

template <class T>
DEVICE T warp_inclusive_sum(T value) {
#pragma unroll
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane_id() >= distance) value += earlier;
  }
  return value;
}

template <class T>
struct BlockSum {
  T before;  // Over the threads below this one.
  T total;
};

// Every thread of the block calls this. A barrier must pass before `warp_totals` is used again.
template <class T, u32 WARPS>
DEVICE BlockSum<T> block_sum(T value, T (&warp_totals)[WARPS]) {
  const T inclusive = warp_inclusive_sum(value);
  if (lane_id() == WARP - 1) warp_totals[warp_id()] = inclusive;
  __syncthreads();  // Each thread reads every warp's total.

  BlockSum<T> sum{inclusive - value, 0};
#pragma unroll
  for (u32 warp = 0; warp < WARPS; warp++) {
    if (warp < warp_id()) sum.before += warp_totals[warp];
    sum.total += warp_totals[warp];
  }
  return sum;
}
