// A column's values as Parquet's physical types, without its nulls.
#pragma once

#include "strings.cuh"

// How the bounds of a column's statistics are chosen. Numbers are little-endian, and have at most 8
// bytes. `SignedBytes` are big-endian decimals.
enum class ValueOrder : u32 { Undefined, Signed, Unsigned, Float, Bytes, SignedBytes };

// Values of `width` bytes each, where a boolean takes one. With a width of zero, they are the views
// of byte arrays.
struct PhysicalValues {
  const u8* data;
  const u8* heap;
  u32 width;
  ValueOrder order;

  DEVICE Text bytes(u32 i) const {
    if (width > 0) return {data + u64(i) * width, width};
    return text_at(reinterpret_cast<const View*>(data), heap, i);
  }

  DEVICE u64 number(u32 i) const { return load_bytes<u64>(data + u64(i) * width, width); }

  DEVICE bool is_nan(u32 i) const {
    if (order != ValueOrder::Float) return false;
    const u64 infinity = width == 2 ? 0x7c00 : width == 4 ? 0x7f800000 : 0x7ff0000000000000;
    return (number(i) & (sign_bit() - 1)) > infinity;
  }

  DEVICE bool is_less(u32 i, u32 j) const {
    if (order < ValueOrder::Bytes) return as_unsigned(number(i)) < as_unsigned(number(j));
    const Text a = bytes(i), b = bytes(j);
    u64 flip = order == ValueOrder::SignedBytes ? 1ull << 63 : 0;
    for (u32 at = 0; at < lesser(a.length, b.length); at += 8, flip = 0) {
      const u64 left = leading_bytes(a, at) ^ flip, right = leading_bytes(b, at) ^ flip;
      if (left != right) return left < right;
    }
    return a.length < b.length;
  }

 private:
  DEVICE u64 sign_bit() const { return 1ull << (8 * width - 1); }

  // An unsigned number that has the place of `bits` in the order.
  DEVICE u64 as_unsigned(u64 bits) const {
    if (order == ValueOrder::Unsigned) return bits;
    const bool is_negative_float = order == ValueOrder::Float && (bits & sign_bit());
    return bits ^ sign_bit() ^ (is_negative_float ? sign_bit() - 1 : 0);
  }
};
