// Adds rows to the states of their groups. Every operation is on integers and commutes, so the
// states do not depend on the order of the atomic updates.
//
// Atomic updates of one address in global memory take turns, which is slow for few groups and under
// skew. So a block gathers its tile's updates in a cache in shared memory, whose entries go to the
// groups that come first. A frequent group is all but sure to get one.
#include "binned.cuh"
#include "entry.cuh"
#include "tuning.h"

enum class Accumulation : u32 {
  Count,
  SumSigned,
  SumUnsigned,
  BitAnd,
  BitOr,
  BitXor,
  First,  // The number of the row that `order` puts first.
  // The parts of a Binned sum. The states of TopBin must be complete before the others begin.
  TopBin,
  HighBin,
  LowBin,
};

// An integer in pieces of 32 bits, the width of the atomics that shared memory has.
template <u32 N>
struct Digits {
  u32 digits[N];

  static DEVICE Digits extended(__int128 value) {
    Digits result;
#pragma unroll
    for (u32 d = 0; d < N; d++) result.digits[d] = u32(value >> lesser(32 * d, 127u));
    return result;
  }
};

struct Accumulator {
  const u32* conditions[3];      // Bitmaps that a row must be set in to count. Any may be null.
  const u8* values;              // Integers, doubles, or the top bins of Binned sums.
  const __int128 *highs, *lows;  // The other parts of those sums, or null.
  const u32* top_bins;           // The states of TopBin.
  u32* states;
  Limb order[4];
  u32 order_limbs;
  u32 width;   // The bytes of a value.
  u32 digits;  // Those of a state that can change: 1, 2, 4 or 8.
  u32 stride;  // The digits from one state to the next.
  Accumulation operation;
  u32 identity;  // Each digit of a state with no rows.

  DEVICE bool counts(u32 row) const {
    bool counts = true;
#pragma unroll
    for (const u32* bits : conditions) counts &= !bits || bit_at(bits, row);
    return counts;
  }

  template <u32 N>
  DEVICE Digits<N> state_of(u32 row, u32 group) const {
    switch (operation) {
      case Accumulation::Count:
        return {{1}};
      case Accumulation::First:
        return {{row}};
      case Accumulation::TopBin:
        return {{binned(row).top}};
      case Accumulation::HighBin:
      case Accumulation::LowBin:
        return Digits<N>::extended(
            binned(row).in_bin(top_bins[group] - (operation == Accumulation::LowBin)));
      default:
        if (N == 8 && width == 32) return reinterpret_cast<const Digits<N>*>(values)[row];
        return Digits<N>::extended(integer(row));
    }
  }

  // Combines `other` with the state whose digits lie `step` apart.
  template <u32 N>
  DEVICE void combine(u32* state, u32 step, const Digits<N>& other) const {
    if (N == 1 && operation == Accumulation::First) return keep_first(state, other.digits[0]);
    if (N == 1 && operation == Accumulation::TopBin) {
      if (*state < other.digits[0]) atomicMax(state, other.digits[0]);
      return;
    }
    u32 carry = 0;
#pragma unroll
    for (u32 d = 0; d < N; d++, state += step) {
      if (N <= 2 && operation == Accumulation::BitAnd) {
        atomicAnd(state, other.digits[d]);
      } else if (N <= 2 && operation == Accumulation::BitOr) {
        atomicOr(state, other.digits[d]);
      } else if (N <= 2 && operation == Accumulation::BitXor) {
        atomicXor(state, other.digits[d]);
      } else {
        // Most values are small, and their upper digits then add nothing, whatever their sign.
        const u32 addend = other.digits[d] + carry;
        carry = addend < carry;
        if (addend != 0) carry = atomicAdd(state, addend) > ~addend;
      }
    }
  }

 private:
  // A value of 256 bits comes here only if its precision fits the lower half.
  DEVICE __int128 integer(u32 row) const {
    if (width >= 16) return *reinterpret_cast<const __int128*>(values + u64(row) * width);
    if (width == 4) return reinterpret_cast<const i32*>(values)[row];
    if (width < 4) return load_bytes<u32>(values + u64(row) * width, width);
    const u64 word = reinterpret_cast<const u64*>(values)[row];
    return operation == Accumulation::SumUnsigned ? __int128(word) : __int128(i64(word));
  }

  DEVICE Binned binned(u32 row) const {
    if (!highs) return Binned::of(reinterpret_cast<const u64*>(values)[row]);
    return {reinterpret_cast<const u32*>(values)[row], highs[row], lows[row]};
  }

  DEVICE void keep_first(u32* state, u32 row) const {
    u32 first = *state;
    while (first == NO_ROW || compare_rows(order, order_limbs, row, first) < 0) {
      const u32 found = atomicCAS(state, first, row);
      if (found == first) return;
      first = found;
    }
  }
};

struct Accumulators {
  Accumulator each[ACCUMULATORS_PER_LAUNCH];
  const u32* groups;  // Each row's group, or null if there is only one.
  u32 rows;
  u32 group_count;
};

// The work of one block, on one tile of rows and one accumulator whose states have N digits.
template <u32 N>
class AccumulatorTile {
  static constexpr u32 ENTRIES = GROUP_CACHE_DIGITS / (N < 2 ? 2 : N);

  const Accumulators& all;
  const Accumulator& accumulator;
  u32* const tags;    // Which copy of which group each entry holds, or NO_ROW.
  u32* const cached;  // The entries' first digits, then their second ones, and so on.
  // While the groups are few, each has an entry for every lane, or for every few lanes.
  const u32 copies;

 public:
  DEVICE AccumulatorTile(const Accumulators& all, u32* tags, u32* cached)
      : all(all),
        accumulator(all.each[blockIdx.y]),
        tags(tags),
        cached(cached),
        copies(lesser(WARP, 1u << highest_bit(ENTRIES / all.group_count | 1))) {}

  DEVICE void run() const {
    clear_cache();
    __syncthreads();  // Each thread uses entries that others have cleared.
    add_rows();
    __syncthreads();  // The entries are complete.
    join_copies();
    __syncthreads();  // The first copy of each group is complete.
    flush();
  }

 private:
  DEVICE void clear_cache() const {
    for (u32 i = threadIdx.x; i < ENTRIES; i += THREADS) tags[i] = NO_ROW;
    for (u32 i = threadIdx.x; i < ENTRIES * N; i += THREADS) cached[i] = accumulator.identity;
  }

  DEVICE void add_rows() const {
    const u32 first = blockIdx.x * ACCUMULATE_TILE, end = lesser(all.rows, first + ACCUMULATE_TILE);
    for (u32 row = first + threadIdx.x; row < end; row += THREADS) {
      if (!accumulator.counts(row)) continue;
      const u32 group = all.groups ? all.groups[row] : 0;
      const Digits<N> state = accumulator.template state_of<N>(row, group);
      const u32 tag = group * copies + (lane_id() & (copies - 1));
      if (claim(tag)) {
        accumulator.combine(cached + tag % ENTRIES, ENTRIES, state);
      } else {
        add_to_group(group, state);
      }
    }
  }

  // Whether the entry that `tag` maps to is its own.
  DEVICE bool claim(u32 tag) const {
    u32 owner = tags[tag % ENTRIES];
    if (owner == NO_ROW) owner = atomicCAS(&tags[tag % ENTRIES], NO_ROW, tag);
    return owner == NO_ROW || owner == tag;
  }

  DEVICE void join_copies() const {
    for (u32 entry = threadIdx.x; entry < ENTRIES; entry += THREADS) {
      const u32 first = entry & ~(copies - 1);
      if (entry == first || tags[entry] == NO_ROW) continue;
      claim(first);
      accumulator.combine(cached + first, ENTRIES, read(entry));
    }
  }

  DEVICE void flush() const {
    for (u32 entry = threadIdx.x * copies; entry < ENTRIES; entry += THREADS * copies) {
      if (tags[entry] != NO_ROW) add_to_group(tags[entry] / copies, read(entry));
    }
  }

  DEVICE Digits<N> read(u32 entry) const {
    Digits<N> state;
#pragma unroll
    for (u32 d = 0; d < N; d++) state.digits[d] = cached[d * ENTRIES + entry];
    return state;
  }

  DEVICE void add_to_group(u32 group, const Digits<N>& state) const {
    accumulator.combine(accumulator.states + u64(group) * accumulator.stride, 1, state);
  }
};

// The grid has a layer of blocks for each accumulator, whose states hold its identity at launch.
KERNEL(THREADS, ACCUMULATE_BLOCKS_PER_SM) accumulate(const __grid_constant__ Accumulators all) {
  __shared__ u32 tags[GROUP_CACHE_DIGITS / 2], cached[GROUP_CACHE_DIGITS];
  switch (all.each[blockIdx.y].digits) {
    case 1:
      return AccumulatorTile<1>(all, tags, cached).run();
    case 2:
      return AccumulatorTile<2>(all, tags, cached).run();
    case 4:
      return AccumulatorTile<4>(all, tags, cached).run();
    default:
      return AccumulatorTile<8>(all, tags, cached).run();
  }
}

KERNEL(THREADS)
round_binned(u32 count, const u32* tops, const __int128* highs, const __int128* lows, double* out) {
  const u64 i = thread_in_grid();
  if (i < count) out[i] = Binned{tops[i], highs[i], lows[i]}.rounded();
}
