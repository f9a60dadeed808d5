// A wavelet matrix (Claude, Navarro and Ordóñez) over a sequence of symbols. It answers questions
// about the symbols in any range of positions with one step for each bit of a symbol.
//
// The first level holds the top bit of every symbol. The symbols are then partitioned stably by
// that bit, zeros first, and the next level holds their next bit in that new order.
#pragma once

#include "marks.cuh"

// A level keeps its counts beside its bits, so that a rank takes one load.
struct alignas(8) LevelWord {
  u32 bits, ones_before;
};

struct WaveletMatrix {
  const LevelWord* words;
  u32 length;
  u32 levels;

  // A level has a bit for the end too, and then an empty word that counts all of its ones.
  DEVICE u32 words_per_level() const { return length / 32 + 2; }

  // The symbol of rank `k`, counting from 0, among those in `range`.
  DEVICE u32 select(Range range, u32 k) const {
    u32 symbol = 0;
    for (u32 level = 0; level < levels; level++) {
      const Halves halves = split(level, range);
      const u32 zeros = halves.zeros.end - halves.zeros.begin;
      const bool is_one = k >= zeros;
      symbol = symbol << 1 | is_one;
      k -= is_one ? zeros : 0;
      range = is_one ? halves.ones : halves.zeros;
    }
    return symbol;
  }

  // How many symbols in `range` are less than `bound`, which has no more bits than they do.
  DEVICE u32 count_below(Range range, u32 bound) const {
    u32 count = 0;
    for (u32 level = 0; level < levels && range.begin < range.end; level++) {
      const Halves halves = split(level, range);
      const bool is_one = bound >> (levels - 1 - level) & 1;
      count += is_one ? halves.zeros.end - halves.zeros.begin : 0;
      range = is_one ? halves.ones : halves.zeros;
    }
    return count;
  }

 private:
  struct Halves {
    Range zeros, ones;
  };

  // Where the next level has the symbols of `range`.
  DEVICE Halves split(u32 level, Range range) const {
    const LevelWord* own = words + u64(level) * words_per_level();
    const auto ones_before = [&](u32 position) {
      const LevelWord word = own[position / 32];
      return word.ones_before + __popc(word.bits & ((1u << position % 32) - 1));
    };
    const u32 begin = ones_before(range.begin), end = ones_before(range.end);
    const u32 zeros = length - own[words_per_level() - 1].ones_before;
    return {{range.begin - begin, range.end - end}, {zeros + begin, zeros + end}};
  }
};
