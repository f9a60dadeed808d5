// Packed keys, one word of 32 or 64 bits for each row.
#pragma once

#include "platform.cuh"

// For kernels that memory bounds, where a branch on the width costs nothing.
struct Words {
  void* data;
  u64 width;  // 4 or 8.

  DEVICE u64 operator[](u64 i) const {
    return width == 8 ? static_cast<const u64*>(data)[i] : static_cast<const u32*>(data)[i];
  }

  DEVICE void set(u64 i, u64 word) const {
    if (width == 8) {
      static_cast<u64*>(data)[i] = word;
    } else {
      static_cast<u32*>(data)[i] = u32(word);
    }
  }
};

constexpr u32 DIGIT_BITS = 8;
constexpr u32 DIGITS = 1 << DIGIT_BITS;

template <class Word>
DEVICE u32 digit_of(Word word, u32 shift) {
  return u32(word >> shift) % DIGITS;
}
