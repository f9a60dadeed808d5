// Decoupled look-back (Merrill and Garland): how tiles learn the sum of all earlier tiles within
// one launch. Each tile has a word, zero at launch, that holds two flags above a count.
#pragma once

#include "platform.cuh"

// Numbers tiles in the order their blocks start, so that a tile waits only for running ones.
DEVICE u32 draw_tile(u32* counter) {
  __shared__ u32 drawn;
  if (threadIdx.x == 0) drawn = atomicAdd(counter, 1u);
  __syncthreads();  // Everyone reads the first thread's draw.
  return drawn;
}

template <class T>
struct LookBack {
  static constexpr T OWN = T(1) << (8 * sizeof(T) - 2);  // The count is this tile's alone.
  static constexpr T THROUGH = OWN << 1;                 // The count includes all earlier tiles.
  static constexpr T COUNT = OWN - 1;

  T* mine;
  u32 stride;  // From one tile's word to the next one's.

  DEVICE void publish_own(T count) const { publish(mine, OWN | count); }
  DEVICE void publish_through(T count) const { publish(mine, THROUGH | count); }

  // Not for the first tile, which has only to call `publish_through`.
  DEVICE T sum_earlier() const {
    T sum = 0;
    for (const T* earlier = mine - stride;; earlier -= stride) {
      T word;
      do word = poll(earlier);
      while (word == 0);
      sum += word & COUNT;
      if (word & THROUGH) return sum;
    }
  }
};
