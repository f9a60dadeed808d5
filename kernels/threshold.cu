// Top-k by threshold: histograms find the k-th word digit by digit; later words are dropped.
#include "tuning.h"
#include "words.cuh"

// Adds to `counts` the digits at `shift` of the words whose higher digits are `prefix`.
KERNEL(THREADS) count_next_digit(Words words, u32 length, u64 prefix, u32 shift, u32* counts) {
  static_assert(THREADS == DIGITS);
  __shared__ u32 local[DIGITS];
  local[threadIdx.x] = 0;
  __syncthreads();  // Counting starts from zero.

  const u32 first = blockIdx.x * THREADS * FOLD_ITEMS;
  const u32 end = lesser(length, first + THREADS * FOLD_ITEMS);
#pragma unroll 4
  for (u32 i = first + threadIdx.x; i < end; i += THREADS) {
    const u64 word = words[i];
    if (word >> shift >> DIGIT_BITS == prefix) atomicAdd(&local[digit_of(word, shift)], 1u);
  }
  __syncthreads();  // The block's counts are complete.
  if (local[threadIdx.x] > 0) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

// Writes a bitmap of the words from `lowest` to `highest`.
KERNEL(THREADS) mark_between(Words words, u32 length, u64 lowest, u64 highest, u32* bits) {
  const u64 i = thread_in_grid();
  const u32 kept =
      __ballot_sync(ALL_LANES, i < length && lowest <= words[i] && words[i] <= highest);
  if (lane_id() == 0 && i < length) bits[i / 32] = kept;
}
