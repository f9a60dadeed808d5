// Decoupled look-back (Merrill and Garland): how tiles learn the sum of all earlier tiles within
// one launch. Each tile has a word or a few, zero at launch.
#pragma once

#include "platform.cuh"

// Numbers tiles in the order their blocks start, so that a tile waits only for running ones.
DEVICE u32 draw_tile(u32* counter) {
  __shared__ u32 drawn;
  if (threadIdx.x == 0) drawn = atomicAdd(counter, 1u);
  __syncthreads();  // Everyone reads the first thread's draw.
  return drawn;
}

// Waits for a word to be published.
DEVICE u32 await(const u32* from) {
  u32 word;
  do word = poll(from);
  while (word == 0);
  return word;
}

// Sums of counts below 2^30: a word holds two flags above the count.
struct LookBack {
  static constexpr u32 OWN = 1u << 30;      // The count is this tile's alone.
  static constexpr u32 THROUGH = OWN << 1;  // The count includes all earlier tiles.
  static constexpr u32 COUNT = OWN - 1;

  u32* mine;
  u32 stride;  // From one tile's word to the next one's.

  DEVICE void publish_own(u32 count) const { publish(mine, OWN | count); }
  DEVICE void publish_through(u32 count) const { publish(mine, THROUGH | count); }

  // Not for the first tile, which has only to call `publish_through`.
  DEVICE u32 sum_earlier() const {
    u32 sum = 0;
    for (const u32* earlier = mine - stride;; earlier -= stride) {
      const u32 word = await(earlier);
      sum += word & COUNT;
      if (word & THROUGH) return sum;
    }
  }
};
