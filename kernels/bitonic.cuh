// Bitonic networks in registers. A group of LANES lanes holds LANES * ITEMS entries, striped:
// entry `item * LANES + lane`. So loads and stores coalesce, and strides of a warp or more need no
// shuffle. All 32 lanes of a warp call each function together.
#pragma once

#include "entry.cuh"

struct Span {
  u32 begin, length;
};

template <class Word, u32 LANES, u32 ITEMS>
class Network {
  static_assert(LANES == WARP || ITEMS == 1, "only whole warps hold several items a lane");

 public:
  static constexpr u32 SIZE = LANES * ITEMS;

  DEVICE void load(Entries<Word> from, u32 count) {
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) {
      items[i] = index(i) < count ? from[index(i)] : Entry<Word>::padding();
    }
  }

  // Loads entry `i` from `from[position(i)]`.
  template <class Position>
  DEVICE void load_each(Entries<Word> from, Position position) {
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) items[i] = from[position(index(i))];
  }

  // Loads the sorted `a`, padding, and the sorted `b` backwards: a sequence that rises, then falls.
  DEVICE void load_bitonic(Entries<Word> from, Span a, Span b) {
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) {
      const bool in_a = index(i) < a.length;
      const u32 from_end = SIZE - 1 - index(i);
      const u32 position = in_a ? a.begin + index(i) : b.begin + from_end;
      items[i] = in_a || from_end < b.length ? from[position] : Entry<Word>::padding();
    }
  }

  DEVICE void store(Entries<Word> to, u32 count) const {
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) {
      if (index(i) < count) to.set(index(i), items[i]);
    }
  }

  // Sorts runs of 2, 4, ... RUN entries. Each begins by comparing mirror images within the run.
  template <u32 RUN = SIZE, class Order>
  DEVICE void sort(Order before) {
    if constexpr (RUN > 1) {
      sort<RUN / 2>(before);
      exchange<RUN - 1, RUN / 2>(before);
      merge<RUN / 2>(before);
    }
  }

  // Sorts each bitonic run of RUN entries.
  template <u32 RUN = SIZE, class Order>
  DEVICE void merge(Order before) {
    if constexpr (RUN > 1) {
      exchange<RUN / 2, RUN / 2>(before);
      merge<RUN / 2>(before);
    }
  }

 private:
  Entry<Word> items[ITEMS];

  static DEVICE u32 index(u32 item) { return item * LANES + lane_id() % LANES; }

  // Compares entry `i` with entry `i ^ MASK`. The one whose index has the bit UPPER keeps the
  // later.
  template <u32 MASK, u32 UPPER, class Order>
  DEVICE void exchange(Order before) {
    constexpr u32 LANE_MASK = MASK % LANES, ITEM_MASK = MASK / LANES;
    Entry<Word> partners[ITEMS];
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) {
      partners[i] = items[i ^ ITEM_MASK];
      if constexpr (LANE_MASK != 0) partners[i] = partners[i].from_lane_xor(LANE_MASK);
    }
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) {
      const bool upper = UPPER < LANES ? lane_id() & UPPER : i * LANES & UPPER;
      if constexpr (LANE_MASK != 0) {
        if (before(partners[i], items[i]) != upper) items[i] = partners[i];
      } else if (!upper && before(partners[i], items[i])) {
        items[i ^ ITEM_MASK] = items[i];
        items[i] = partners[i];
      }
    }
  }
};
