// A limb is a piece of a sort key that reads as one unsigned number, such that comparing two rows
// limb by limb gives their order. src/algorithms/limbs.rs cuts each Arrow type into limbs.
#pragma once

#include "strings.cuh"

enum class LimbKind : u32 {
  Bit,        // One bit of a bitmap.
  Integer,    // `width` little-endian bytes at `offset`; `flip` takes care of a sign.
  Float,      // IEEE 754 total order.
  Number,     // The same, but -0 is +0.
  Saturated,  // A signed integer of `stride` bytes, clamped to 64 bits.
  Bytes,      // Eight bytes from `offset` on, of a binary of `stride` bytes.
  Text,       // Eight bytes from `offset` on, of a string.
  Length,     // A string's length, which tells "a" from "a\0".
};

struct Limb {
  const u8* values;
  const u32* validity;  // Null if every row is valid.
  const u8* heap;
  u64 flip;  // The bits to invert.
  u32 stride;
  u32 offset;
  u32 width;
  LimbKind kind;

  DEVICE bool is_null(u32 row) const { return validity && !bit_at(validity, row); }

  DEVICE Text text(u32 row) const {
    return text_at(reinterpret_cast<const View*>(values), heap, row);
  }

  DEVICE u64 read(u32 row) const { return read_unflipped(row) ^ flip; }

 private:
  DEVICE u64 read_unflipped(u32 row) const {
    const u8* value = values + u64(row) * stride;
    switch (kind) {
      case LimbKind::Bit:
        return bit_at(reinterpret_cast<const u32*>(values), row);
      case LimbKind::Integer:
        return load(value + offset);
      case LimbKind::Float:
        return in_total_order(load(value));
      case LimbKind::Number:
        return in_total_order(load(value) == 1ull << (8 * width - 1) ? 0 : load(value));
      case LimbKind::Saturated:
        return saturate(reinterpret_cast<const i64*>(value));
      case LimbKind::Bytes:
        return leading_bytes({value, stride}, offset);
      case LimbKind::Text:
        return leading_bytes(text(row), offset);
      default:
        return reinterpret_cast<const View*>(value)->length;
    }
  }

  DEVICE u64 load(const u8* from) const {
    if (width == 8) return *reinterpret_cast<const u64*>(from);
    if (width == 4) return *reinterpret_cast<const u32*>(from);
    if (width == 2) return *reinterpret_cast<const u16*>(from);
    return *from;
  }

  DEVICE u64 in_total_order(u64 bits) const {
    const u64 sign = 1ull << (8 * width - 1);
    return bits ^ (bits & sign ? sign | (sign - 1) : sign);
  }

  DEVICE u64 saturate(const i64* words) const {
    bool fits = true;
    for (u32 i = 1; i < stride / 8; i++) fits &= words[i] == words[0] >> 63;
    if (fits) return words[0];
    return words[stride / 8 - 1] < 0 ? 1ull << 63 : ~0ull >> 1;
  }
};

DEVICE int three_way(u64 a, u64 b) { return a == b ? 0 : a < b ? -1 : 1; }

// Compares two strings from byte `limb.offset` to their ends.
DEVICE int compare_text(const Limb& limb, u32 row_a, u32 row_b) {
  const Text a = limb.text(row_a), b = limb.text(row_b);
  for (u32 at = limb.offset; at < lesser(a.length, b.length); at += 8) {
    const u64 from_a = leading_bytes(a, at), from_b = leading_bytes(b, at);
    if (from_a != from_b) return three_way(from_a ^ limb.flip, from_b ^ limb.flip);
  }
  return three_way(a.length ^ limb.flip, b.length ^ limb.flip);
}

// Compares two rows that agree in every limb before `limbs`. Here one Text limb stands for the
// whole rest of its string. Not inlined: sorting networks call it from hundreds of places.
__device__ __noinline__ inline int compare_rows(const Limb* limbs, u32 count, u32 a, u32 b) {
  for (const Limb* limb = limbs; limb < limbs + count; limb++) {
    if (limb->is_null(a)) continue;  // So is `b`: the limb of null flags came first.
    const int order = limb->kind == LimbKind::Text ? compare_text(*limb, a, b)
                                                   : three_way(limb->read(a), limb->read(b));
    if (order != 0) return order;
  }
  return 0;
}
