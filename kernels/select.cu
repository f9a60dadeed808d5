// Combines the verdicts of a filter's conjuncts into the selection of the rows that pass them all.
#include "block_sum.cuh"
#include "look_back.cuh"
#include "tuning.h"

struct Verdicts {
  const u32* bits;   // For each row, or for each dictionary entry.
  const u32* codes;  // Each row's entry, or null if the bits are the rows' own.
};

struct Conjunction {
  Verdicts conjuncts[MOST_CONJUNCTS];
  u32 count;
  u32 rows;

  // Bit `i` of the result tells whether row `first + i * WARP` exists and passes.
  DEVICE u32 passing_from(u32 first) const {
    u32 passing = 0;
#pragma unroll
    for (u32 i = 0; i < SELECT_ITEMS; i++) passing |= u32(first + i * WARP < rows) << i;
    for (u32 conjunct = 0; conjunct < count; conjunct++) {
      const Verdicts verdicts = conjuncts[conjunct];
      u32 places[SELECT_ITEMS];
#pragma unroll
      for (u32 i = 0; i < SELECT_ITEMS; i++) {
        const u32 row = passing >> i & 1 ? first + i * WARP : 0;
        places[i] = verdicts.codes ? in_global(verdicts.codes)[row] : row;
      }
#pragma unroll
      for (u32 i = 0; i < SELECT_ITEMS; i++) {
        passing &= ~(u32(!bit_at(in_global(verdicts.bits), places[i])) << i);
      }
    }
    return passing;
  }
};

// Writes the `Marks` of the rows that pass, among one or more. The blocks cover
// the rows and the end, a tile each. `totals` gets the count of rows that pass up to each tile's
// end. `links` is zero at launch, and has a word for each tile after its first.
KERNEL(THREADS)
select_rows(const __grid_constant__ Conjunction conjunction, u32* links, u32* totals, u32* bits,
            u32* ranks, u32* positions) {
  __shared__ u32 warp_totals[THREADS / WARP], before_tile;
  const u32 tile = draw_tile(links);
  const u32 first = (tile * THREADS + warp_id() * WARP) * SELECT_ITEMS + lane_id();
  const u32 passing = conjunction.passing_from(first);

  const BlockSum<u32> passed = block_sum<u32>(__popc(passing), warp_totals);
  if (threadIdx.x == 0) {
    const LookBack look_back{links + 1 + tile, 1};
    if (tile > 0) look_back.publish_own(passed.total);
    before_tile = tile > 0 ? look_back.sum_earlier() : 0;
    look_back.publish_through(before_tile + passed.total);
    totals[tile] = before_tile + passed.total;
  }
  __syncthreads();  // Everyone reads the count of the earlier tiles.

  u32 rank = before_tile + __shfl_sync(ALL_LANES, passed.before, 0);
#pragma unroll
  for (u32 i = 0; i < SELECT_ITEMS; i++) {
    const u32 row = first + i * WARP, word = __ballot_sync(ALL_LANES, passing >> i & 1);
    if (lane_id() == 0 && row <= conjunction.rows) {
      bits[row / 32] = word;
      ranks[row / 32] = rank;
    }
    if (passing >> i & 1) positions[rank + __popc(word & lanes_below())] = row;
    rank += __popc(word);
  }
}
