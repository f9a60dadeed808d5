// Sets of positions, and ranges of them.
#pragma once

#include "platform.cuh"

// A bitmap that counts and selects in constant time. With no bits, every position is marked.
struct Marks {
  const u32* bits;       // With a bit for the end too.
  const u32* ranks;      // The marks before each word.
  const u32* positions;  // Of each mark.

  DEVICE bool has(u32 position) const { return !bits || bit_at(bits, position); }

  DEVICE u32 before(u32 position) const {
    if (!bits) return position;
    return ranks[position / 32] + __popc(bits[position / 32] & ((1u << position % 32) - 1));
  }

  DEVICE u32 at(u32 rank) const { return bits ? positions[rank] : rank; }

  // Where the marks are the heads of segments: the number of the one that holds `position`.
  DEVICE u32 segment_of(u32 position) const { return before(position + 1) - 1; }

  DEVICE u32 head_of(u32 position) const { return at(segment_of(position)); }
};

// A window's frame, or a group.
struct alignas(8) Range {
  u32 begin, end;
};

// The first position of `range` that fails `test`, or its end. Those that pass it come first.
template <class Test>
DEVICE u32 first_failing(Range range, Test test) {
  while (range.begin < range.end) {
    const u32 middle = (range.begin + range.end) / 2;
    if (test(middle)) {
      range.begin = middle + 1;
    } else {
      range.end = middle;
    }
  }
  return range.begin;
}
