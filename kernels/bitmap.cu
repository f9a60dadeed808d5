// Bitmaps over sorted words, and the list of a bitmap's set bits.
#include "block_sum.cuh"
#include "entry.cuh"
#include "tuning.h"
#include "words.cuh"

// Sets the bit of each word that differs from the one before it, of the first, and of the end.
// Bits that are set stay set, so each call splits the segments of the last.
KERNEL(THREADS) mark_heads(Words words, u32 length, u32* heads) {
  const u64 i = thread_in_grid();
  const bool head = i == 0 || i == length || (i < length && words[i] != words[i - 1]);
  const u32 bits = __ballot_sync(ALL_LANES, head);
  if (lane_id() == 0 && bits != 0) heads[i / 32] |= bits;
}

// Like mark_heads, for rows that differ from the one before in `key`, or are heads in `coarser`,
// which may be null.
KERNEL(THREADS) mark_changes(ByKey key, u32 length, const u32* coarser, u32* heads) {
  const u32 i = u32(thread_in_grid());
  bool head = i == 0 || i == length;
  if (!head && i < length) {
    head = (coarser && bit_at(coarser, i)) || compare_rows(key.rest, u32(key.limbs), i - 1, i) != 0;
  }
  const u32 bits = __ballot_sync(ALL_LANES, head);
  if (lane_id() == 0 && i <= length) heads[i / 32] = bits;
}

KERNEL(THREADS) mark_positions(const u32* positions, u32 count, u32* bits) {
  const u64 i = thread_in_grid();
  if (i < count) atomicOr(&bits[positions[i] / 32], 1u << positions[i] % 32);
}

// The bits below `length` that are set in all three bitmaps; a null one is all ones. `out` has a
// bit for the end too.
KERNEL(THREADS) intersect_bits(const u32* a, const u32* b, const u32* c, u32 length, u32* out) {
  const u64 i = thread_in_grid();
  if (i > length / 32) return;
  const u32 below = i < length / 32 ? ~0u : (1u << length % 32) - 1;
  out[i] = below == 0 ? 0 : below & (a ? a[i] : ~0u) & (b ? b[i] : ~0u) & (c ? c[i] : ~0u);
}

// Counts the set bits in each block's THREADS words.
KERNEL(THREADS) count_bits(const u32* bits, u32 words, u64* counts) {
  __shared__ u32 warp_totals[THREADS / WARP];
  const u64 i = thread_in_grid();
  const u32 total = block_sum<u32>(i < words ? __popc(bits[i]) : 0, warp_totals).total;
  if (threadIdx.x == 0) counts[blockIdx.x] = total;
}

// Lists the set bits in order, and counts those before each word. `starts` is the exclusive sum of
// what count_bits wrote.
KERNEL(THREADS)
list_bits(const u32* bits, u32 words, const u64* starts, u32* ranks, u32* positions) {
  __shared__ u32 warp_totals[THREADS / WARP];
  __shared__ u32 word_of[THREADS], start_of[THREADS];
  const u64 i = thread_in_grid();
  const u32 mine = i < words ? bits[i] : 0;
  word_of[threadIdx.x] = mine;
  start_of[threadIdx.x] =
      u32(starts[blockIdx.x]) + block_sum<u32>(__popc(mine), warp_totals).before;
  if (i < words) ranks[i] = start_of[threadIdx.x];
  __syncwarp();  // The warp writes out its words one by one, a lane for each bit.

  for (u32 thread = warp_id() * WARP; thread < (warp_id() + 1) * WARP; thread++) {
    const u32 word = word_of[thread];
    if (word >> lane_id() & 1) {
      positions[start_of[thread] + __popc(word & lanes_below())] =
          (blockIdx.x * THREADS + thread) * 32 + lane_id();
    }
  }
}
