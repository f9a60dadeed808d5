// DELTA_BINARY_PACKED: a first number, then blocks of differences. A block holds its least
// difference, a width for each of its miniblocks, and what each difference adds to the least.
//
// One thread reads the headers and lists groups of 32 differences; the block unpacks and sums them.
#pragma once

#include "block_sum.cuh"
#include "bytes.cuh"
#include "tuning.h"

struct DeltaGroup {
  u64 least;
  u32 at, bits;
};

class DeltaReader {
  Extent input;
  u32 most_bits;
  u32 at = 0;  // Past the current miniblock, padding and all.
  u64 miniblocks, per_miniblock;
  u32 width_at, miniblocks_left = 0, groups_left = 0;
  DeltaGroup group;

  DEVICE bool read_signed(u64& number) {
    if (!input.read_varint(at, number)) return false;
    number = number >> 1 ^ -(number & 1);
    return true;
  }

  DEVICE bool start_miniblock() {
    if (miniblocks_left == 0) {
      if (!read_signed(group.least) || miniblocks > input.size - at) return false;
      width_at = at;
      miniblocks_left = u32(miniblocks);
      at += miniblocks_left;
    }
    miniblocks_left--;
    groups_left = u32(per_miniblock / 32);
    group.bits = input[width_at++];
    group.at = at;
    at = u32(lesser<u64>(at + per_miniblock / 8 * group.bits, input.size));
    return group.bits <= most_bits;
  }

 public:
  u64 count, first;

  DEVICE DeltaReader(Extent input, u32 most_bits) : input(input), most_bits(most_bits) {}

  DEVICE bool read_header() {
    u64 per_block;
    if (!input.read_varint(at, per_block) || !input.read_varint(at, miniblocks) ||
        !input.read_varint(at, count) || !read_signed(first) || miniblocks == 0) {
      return false;
    }
    per_miniblock = per_block / miniblocks;
    return per_block < 1u << 31 && per_block % miniblocks == 0 && per_miniblock > 0 &&
           per_miniblock % 32 == 0;
  }

  // The next group, of which `wanted` differences must be there.
  DEVICE bool read_group(u32 wanted, DeltaGroup& next) {
    if (groups_left == 0 && !start_miniblock()) return false;
    next = group;
    groups_left--;
    group.at += 4 * group.bits;
    return next.at + divide_up(wanted * next.bits, 8) <= input.size;
  }

  DEVICE u32 end() const { return at; }
};

// Calls `put(i, number)` for the `count` numbers, at least one, at the front of `input`, and moves
// that past them. Returns false if they are damaged. The whole block calls this.
template <class Put>
DEVICE bool read_deltas(Extent& input, u32 count, u32 most_bits, Put put) {
  constexpr u32 ITEMS = 8, GROUPS = THREADS * ITEMS / 32, DAMAGED = ~0u;
  __shared__ DeltaGroup groups[GROUPS];
  __shared__ u64 warp_totals[THREADS / WARP];
  __shared__ u32 end;

  DeltaReader reader(input, most_bits);
  if (!reader.read_header() || reader.count != count) return false;
  if (threadIdx.x == 0) put(0, reader.first);
  u64 last = reader.first;
  u32 done = 1;
  do {
    const u32 round = lesser(count - done, GROUPS * 32);
    __syncthreads();  // The last round has been read.
    if (threadIdx.x == 0) {
      bool is_sound = true;
      for (u32 i = 0; i < round && is_sound; i += 32) {
        is_sound = reader.read_group(lesser(round - i, 32u), groups[i / 32]);
      }
      end = is_sound ? reader.end() : DAMAGED;
    }
    __syncthreads();  // Everyone reads the list.
    if (end == DAMAGED) return false;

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
  input = input.from(end);
  __syncthreads();  // What was put is there for everyone.
  return true;
}
