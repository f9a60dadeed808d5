// A sequence of elements each of which tells where the next begins: Snappy's tags, LZ4's tokens,
// Parquet's runs and its strings. Each element yields some units of output. parse.cuh indexes a
// sequence, and heads.cuh expands it.
//
// A `Format` has:
//   Extent input;
//   Element element_at(u32 at, u32 window)  with `end` and `yield()`, which is below 2^31. One that
//                                           is damaged ends the input and yields nothing.
//   u32 quick_size(u32 at, u32 window)      its size, or UNKNOWN_SIZE. `at` may be out of bounds.
// `window` holds the 4 bytes from `at` on; those beyond the input are arbitrary.
#pragma once

#include "bytes.cuh"
#include "tuning.h"

constexpr u32 INPUT_TILE = THREADS * SLICE_BYTES;
constexpr u32 UNKNOWN_SIZE = 0x8000;
static_assert(INPUT_TILE < UNKNOWN_SIZE, "an exit that is not known leaves the tile");
constexpr u32 MOST_YIELD = 0x7fffffff;

// Where a walk can start. There is one for every WAYPOINT_BYTES of the input.
struct alignas(8) Waypoint {
  u32 entry;   // Where the first element in those bytes begins, or a later position if none does.
  u32 before;  // What the elements before that yield.
};

constexpr u32 SLICE_WAYPOINTS = SLICE_BYTES / WAYPOINT_BYTES;

// What an input tile tells the next. Both are one too high, so that zero means not yet.
struct InputLink {
  u32 exit;
  u32 yield;  // Of the tiles so far.
};

struct OutputLink {
  u32 waypoint;  // The one whose elements yield the output tile's first unit.
  u32 status;    // For the kernel that writes the output.
};

// The links are zero at first.
template <class Format>
struct Sequence {
  Format format;
  u32 length;  // The units that are wanted of it.
  Waypoint* waypoints;
  InputLink* inputs;
  OutputLink* outputs;

  // Tiles and slices start from the aligned address before the input.
  DEVICE u32 skew() const { return u32(reinterpret_cast<u64>(format.input.bytes) % 16); }
  DEVICE u32 reach() const { return skew() + format.input.size; }
  DEVICE u32 tiles() const { return greater(divide_up(reach(), INPUT_TILE), 1u); }

  // The words of a part of the input, and the one after them, from an aligned place.
  template <u32 WORDS>
  DEVICE void load(u32 place, u32 (&words)[WORDS]) const {
    const u8* from = in_global(format.input.bytes) - skew() + place;
#pragma unroll
    for (u32 i = 0; i + 1 < WORDS; i += 4) {
      const Bytes16 part =
          place + 4 * i < reach() ? *reinterpret_cast<const Bytes16*>(from + 4 * i) : Bytes16{};
      memcpy(&words[i], &part, sizeof part);
    }
    constexpr u32 LAST = 4 * (WORDS - 1);
    words[WORDS - 1] = place + LAST < reach() ? *reinterpret_cast<const u32*>(from + LAST) : 0;
  }

  // Of all elements, once a launch has parsed them.
  DEVICE u32 yield() const { return in_global(inputs)[tiles() - 1].yield - 1; }
};
