// A value in a page, and what strings need: a check of their UTF-8, and a view.
#pragma once

#include "strings.cuh"

// BYTE_STREAM_SPLIT puts the bytes `stride` apart.
struct Stored {
  const u8* bytes;
  u32 length;
  u32 stride = 1;

  // Up to 8 bytes, little-endian.
  DEVICE u64 word(u32 at, u32 count) const {
    if (stride == 1) return load_bytes<u64>(bytes + at, count);
    u64 word = 0;
    for (u32 i = 0; i < count; i++) word |= u64(bytes[(at + i) * stride]) << 8 * i;
    return word;
  }
};

DEVICE bool is_ascii(Stored text) {
  if (text.length == 0) return true;
  const u32 skew = u32(reinterpret_cast<u64>(text.bytes) % 8), last = skew + text.length - 1;
  const u64* words = in_global(reinterpret_cast<const u64*>(text.bytes - skew));
  const u64 from_first = ~0ull << 8 * skew, up_to_last = ~0ull >> 8 * (7 - last % 8);
  const u64 front = words[0] & from_first, back = words[last / 8] & up_to_last;
  u64 bits = last < 8 ? front & back : front | back;
#pragma unroll 4
  for (u32 i = 1; i < last / 8; i++) bits |= words[i];
  return (bits & HIGH_BITS) == 0;
}

DEVICE bool is_utf8(Stored text) {
  if (is_ascii(text)) return true;
  for (u32 at = 0; at < text.length;) {
    const u64 word = load_bytes<u64>(text.bytes + at, text.length - at);
    const u32 lead = u8(word), second = u8(word >> 8);
    if (lead < 0x80) {
      const u64 high = word & HIGH_BITS;
      at += high == 0 ? 8 : u32(high) ? __ffs(u32(high)) / 8 - 1 : __ffs(u32(high >> 32)) / 8 + 3;
      continue;
    }
    const u32 size = __clz(~lead << 24);
    if (lead < 0xc2 || lead > 0xf4) return false;
    // The bytes that follow, 10xxxxxx each; then overlong forms, surrogates and the last plane.
    if (((u32(word) & 0xc0c0c000) ^ 0x80808000) << (32 - 8 * size) != 0) return false;
    if ((lead == 0xe0 && second < 0xa0) || (lead == 0xf0 && second < 0x90)) return false;
    if ((lead == 0xed && second >= 0xa0) || (lead == 0xf4 && second >= 0x90)) return false;
    at += size;
  }
  return true;
}

// Each lane checks a piece of the same long text. Pieces end between characters.
DEVICE bool is_my_piece_utf8(Stored text) {
  auto cut = [&](u32 piece) {
    u32 at = u32(u64(text.length) * piece / WARP);
    const u32 end = piece == 0 ? 0 : lesser(at + 3, text.length);
    while (at < end && text.bytes[at] >> 6 == 2) at++;
    return at;
  };
  const u32 start = cut(lane_id());
  return is_utf8({text.bytes + start, cut(lane_id() + 1) - start});
}

// Without a position in the heap.
DEVICE View view_of(Stored text) {
  const u32 held = text.length <= View::INLINE_BYTES ? text.length : 4;
  const u32 skew = u32(reinterpret_cast<u64>(text.bytes) % 4);
  const u32* aligned = in_global(reinterpret_cast<const u32*>(text.bytes - skew));
  u32 words[4];
#pragma unroll
  for (u32 i = 0; i < 4; i++) words[i] = held > 0 && 4 * i < skew + held ? aligned[i] : 0;
  auto word = [&](u32 i) {
    const u32 bytes = lesser(held - lesser(held, 4 * i), 4u);
    return shift_down(words[i], words[i + 1], 8 * skew) & u32((1ull << 8 * bytes) - 1);
  };
  return {text.length, word(0), word(1), word(2)};
}
