// What the comparison sorts move, and the orders they sort it by. Every order falls back on the row
// number, so no two entries are equal, and a sort of ascending rows is stable.
#pragma once

#include "limb.cuh"

constexpr u32 NO_ROW = ~0u;

template <class Word>
struct Entry {
  Word word;
  u32 row;

  // Fills the unused end of a sorting network: it follows every real entry.
  static DEVICE Entry padding() { return {~Word(0), NO_ROW}; }

  DEVICE Entry from_lane_xor(u32 mask) const {
    return {__shfl_xor_sync(ALL_LANES, word, mask), __shfl_xor_sync(ALL_LANES, row, mask)};
  }
};

// Entries in global or shared memory, as two arrays.
template <class Word>
struct Entries {
  Word* words;
  u32* rows;

  DEVICE Entry<Word> operator[](u32 i) const { return {words[i], rows[i]}; }
  DEVICE Entries operator+(u32 skipped) const { return {words + skipped, rows + skipped}; }
  DEVICE void set(u32 i, Entry<Word> entry) const {
    words[i] = entry.word;
    rows[i] = entry.row;
  }
};

// Orders by the word alone.
struct ByWord {
  DEVICE bool operator()(Entry<u32> a, Entry<u32> b) const {
    return (u64(a.word) << 32 | a.row) < (u64(b.word) << 32 | b.row);
  }
  DEVICE bool operator()(Entry<u64> a, Entry<u64> b) const {
    return is_below(a.word, a.row, b.word, b.row);
  }
};

// Orders by the word, then by all the rest of the key, read from the columns.
struct ByKey {
  const Limb* rest;
  u64 limbs;

  DEVICE bool operator()(Entry<u64> a, Entry<u64> b) const {
    if (a.word != b.word) return a.word < b.word;
    const bool real = a.row != NO_ROW && b.row != NO_ROW;
    const int order = real ? compare_rows(rest, u32(limbs), a.row, b.row) : 0;
    return order != 0 ? order < 0 : a.row < b.row;
  }
};
