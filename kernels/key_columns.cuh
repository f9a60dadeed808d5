// The key of a GROUP BY or a join, for hashing rows and testing them for equality. Two nulls are
// equal, -0 equals +0, and two NaNs are equal if their bits are.
#pragma once

#include "strings.cuh"
#include "tuning.h"

enum class KeyLayout : u32 { Bits, Fixed, Float, Strings };

DEVICE u64 mix(u64 hash, u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
  return hash ^ hash >> 32;
}

struct KeyColumn {
  const u8* values;
  const u32* validity;  // Null if every row is valid.
  const u8* heap;
  u32 width;
  KeyLayout layout;

  DEVICE bool is_null(u32 row) const { return validity && !bit_at(validity, row); }

  DEVICE u64 mixed_into(u64 hash, u32 row) const {
    if (is_null(row)) return mix(hash, 0x6a09e667f3bcc909ull);
    if (width <= 8) return mix(hash, word(row));
    if (width == 16) {
      const Bytes16 value = pair(row);
      if (is_whole(value)) return mix(mix(hash, value.low), value.high);
    }
    const Text value = text(row);
    for (u32 at = 0; at < value.length; at += 8) hash = mix(hash, word_of(value, at));
    return mix(hash, value.length);
  }

  // How far an integer lies above `lowest`. The difference wraps around within the integer's width.
  DEVICE u64 distance_from(u64 lowest, u32 row) const {
    return (word(row) - lowest) & ~0ull >> (64 - 8 * width);
  }

  // `other` is a column of the same type.
  DEVICE bool equals(u32 row, const KeyColumn& other, u32 other_row) const {
    if (is_null(row) || other.is_null(other_row)) return is_null(row) && other.is_null(other_row);
    if (width <= 8) return word(row) == other.word(other_row);
    if (width == 16) {
      const Bytes16 a = pair(row), b = other.pair(other_row);
      if (a.low != b.low || is_whole(a)) return a.low == b.low && a.high == b.high;
    }
    const Text a = text(row), b = other.text(other_row);
    for (u32 at = 0; at < a.length; at += 8) {
      if (word_of(a, at) != word_of(b, at)) return false;
    }
    return true;
  }

 private:
  // A value of up to 8 bytes.
  DEVICE u64 word(u32 row) const {
    if (layout == KeyLayout::Bits) return bit_at(reinterpret_cast<const u32*>(values), row);
    const u64 bits = width == 8   ? reinterpret_cast<const u64*>(values)[row]
                     : width == 4 ? reinterpret_cast<const u32*>(values)[row]
                                  : load_bytes<u64>(values + u64(row) * width, width);
    return layout == KeyLayout::Float && bits == 1ull << (8 * width - 1) ? 0 : bits;
  }

  DEVICE Bytes16 pair(u32 row) const { return reinterpret_cast<const Bytes16*>(values)[row]; }

  // Whether these 16 bytes are all of a value, and not the view of a longer string.
  DEVICE bool is_whole(Bytes16 value) const {
    return layout != KeyLayout::Strings || u32(value.low) <= View::INLINE_BYTES;
  }

  DEVICE Text text(u32 row) const {
    if (layout != KeyLayout::Strings) return {values + u64(row) * width, width};
    return text_at(reinterpret_cast<const View*>(values), heap, row);
  }

  static DEVICE u64 word_of(Text text, u32 at) {
    return load_bytes<u64>(text.bytes + at, text.length - at);
  }
};

struct KeyColumns {
  KeyColumn columns[HASH_KEY_COLUMNS];
  u64 count;

  DEVICE u32 hash(u32 row) const {
    u64 hash = 0;
    for (u32 i = 0; i < count; i++) hash = columns[i].mixed_into(hash, row);
    return u32(hash * 0xbf58476d1ce4e5b9ull >> 32);
  }

  DEVICE bool has_null(u32 row) const {
    for (u32 i = 0; i < count; i++) {
      if (columns[i].is_null(row)) return true;
    }
    return false;
  }

  DEVICE bool equals(u32 row, const KeyColumns& other, u32 other_row) const {
    for (u32 i = 0; i < count; i++) {
      if (!columns[i].equals(row, other.columns[i], other_row)) return false;
    }
    return true;
  }
};
