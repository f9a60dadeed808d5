// The peers, compiled once. Each sorts LENGTH pairs stably from `in` to `out`.
#pragma once

#include "../../kernels/platform.cuh"

template <class Word>
struct Cub {
  const Word* in_words;
  const u32* in_rows;
  Word* out_words;
  u32* out_rows;

  void inclusive_sum() const;  // Of the words alone.
  void radix_sort() const;
  void merge_sort() const;
  void segmented_sort(const u32* offsets, u32 segments) const;
};
