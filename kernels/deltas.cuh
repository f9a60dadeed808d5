// DELTA_BINARY_PACKED: a first number, then blocks of differences. A block holds its least
// difference, a width for each of its miniblocks, and what each difference adds to the least.
//
// One warp reads the headers and lists groups of 32 differences; the block unpacks and sums them.
#pragma once

#include "block_sum.cuh"
#include "bytes.cuh"
#include "tuning.h"

struct DeltaGroup {
  u64 least;
  u32 at, bits;
};

// The lanes of a warp keep the same state, and list a group each.
class DeltaReader {
  Extent input;
  u32 most_bits;
  u32 miniblocks, groups_per_miniblock;
  u32 at = 0;
  u64 least;
  u32 widths_at, group = 0;  // In the current block.
  u32 last_bits = 0;

  DEVICE bool read_signed(u64& number) {
    if (!input.read_varint(at, number)) return false;
    number = number >> 1 ^ -(number & 1);
    return true;
  }

  DEVICE bool start_block() {
    if (!read_signed(least) || miniblocks > input.size - at) return false;
    widths_at = at;
    at += miniblocks;
    return true;
  }

 public:
  u64 count, first;

  DEVICE DeltaReader(Extent input, u32 most_bits) : input(input), most_bits(most_bits) {}

  DEVICE bool read_header() {
    u64 per_block, parts;
    if (!input.read_varint(at, per_block) || !input.read_varint(at, parts) ||
        !input.read_varint(at, count) || !read_signed(first)) {
      return false;
    }
    if (per_block >= 1u << 31 || parts == 0 || parts > per_block / 32) return false;
    miniblocks = u32(parts);
    groups_per_miniblock = u32(per_block) / miniblocks / 32;
    return u32(per_block) == 32 * groups_per_miniblock * miniblocks;
  }

  // Lists the groups of the next `wanted` differences, and checks that those are there.
  DEVICE bool list(u32 wanted, DeltaGroup* groups) {
    const u32 per_block = miniblocks * groups_per_miniblock, total = divide_up(wanted, 32);
    bool is_sound = true;
    for (u32 listed = 0, step; listed < total; listed += step) {
      if (group == 0 && !start_block()) return false;
      step = lesser(lesser(total - listed, per_block - group), WARP);
      const bool has_group = lane_id() < step;
      const u32 bits =
          has_group ? input[widths_at + (group + lane_id()) / groups_per_miniblock] : 0;
      const u32 end = at + 4 * warp_inclusive_sum(bits), start = end - 4 * bits;
      if (has_group) {
        const u32 held = lesser(wanted - 32 * (listed + lane_id()), 32u);
        is_sound &= bits <= most_bits && start + divide_up(held * bits, 8) <= input.size;
        groups[listed + lane_id()] = {least, start, bits};
      }
      at = lesser(__shfl_sync(ALL_LANES, end, WARP - 1), input.size);
      last_bits = __shfl_sync(ALL_LANES, bits, step - 1);
      group = group + step == per_block ? 0 : group + step;
    }
    return !__any_sync(ALL_LANES, !is_sound);
  }

  // The last miniblock is padded to its full length.
  DEVICE u32 end() const {
    const u32 padding =
        (groups_per_miniblock - group % groups_per_miniblock) % groups_per_miniblock;
    return u32(lesser<u64>(at + 4ull * padding * last_bits, input.size));
  }
};

// Calls `put(i, number)` for the `count` numbers, at least one, at the front of `input`, and moves
// that past them. Returns false if they are damaged. The whole block calls this.
template <class Put>
DEVICE bool read_deltas(Extent& input, u32 count, u32 most_bits, Put put) {
  constexpr u32 ITEMS = 8, GROUPS = DELTA_THREADS * ITEMS / 32, DAMAGED = ~0u;
  __shared__ DeltaGroup groups[GROUPS];
  __shared__ u64 warp_totals[DELTA_THREADS / WARP];
  __shared__ u32 end;

  DeltaReader reader(input, most_bits);
  if (!reader.read_header() || reader.count != count) return false;
  if (threadIdx.x == 0) put(0, reader.first);
  u64 last = reader.first;
  u32 done = 1, ahead = 0;
  do {
    const u32 round = lesser(count - done, GROUPS * 32);
    __syncthreads();  // The last round has been read.
    if (warp_id() == 0) {
      const bool is_sound = reader.list(round, groups);
      if (lane_id() == 0) end = is_sound ? reader.end() : DAMAGED;
    } else if (ahead + 32 * (threadIdx.x - WARP) < input.size) {
      prefetch(input.bytes + ahead + 32 * (threadIdx.x - WARP));  // The headers to come.
    }
    __syncthreads();  // Everyone reads the list.
    ahead = end;
    if (ahead == DAMAGED) return false;

    const u32 mine = threadIdx.x * ITEMS;
    u64 sums[ITEMS], sum = 0;
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) {
      if (mine + i < round) {
        const auto [least, at, bits] = groups[mine / 32];
        sum += least + load_bits<u64>(input.bytes + at, (mine + i) % 32 * bits, bits);
      }
      sums[i] = sum;
    }
    const BlockSum<u64> earlier = block_sum(sum, warp_totals);
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) {
      if (mine + i < round) put(done + mine + i, last + earlier.before + sums[i]);
    }
    last += earlier.total;
    done += round;
  } while (done < count);
  input = input.from(ahead);
  __syncthreads();  // What was put is there for everyone.
  return true;
}
