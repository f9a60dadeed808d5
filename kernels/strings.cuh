// Strings and binaries on the device: Arrow's 16-byte views over one heap per column.
#pragma once

#include "bytes.cuh"

// Up to 12 bytes lie in the view itself, from `prefix` on, padded with zeros. A longer string lies
// in the heap. Below 4 GiB, its 64-bit position reads in Arrow as buffer 0 and an offset.
struct alignas(16) View {
  static constexpr u32 INLINE_BYTES = 12;

  u32 length;
  u32 prefix;
  u32 position_high;
  u32 position_low;

  DEVICE bool in_heap() const { return length > INLINE_BYTES; }
  DEVICE u64 position() const { return u64(position_high) << 32 | position_low; }
  DEVICE void move_to(u64 position) {
    position_high = u32(position >> 32);
    position_low = u32(position);
  }
};

struct Text {
  const u8* bytes;
  u32 length;
};

DEVICE Text text_at(const View* views, const u8* heap, u32 row) {
  const View view = views[row];
  const u8* in_view = reinterpret_cast<const u8*>(&views[row].prefix);
  return {view.in_heap() ? heap + view.position() : in_view, view.length};
}

// The 8 bytes from `offset` on as a big-endian number, with zeros past the end.
DEVICE u64 leading_bytes(Text text, u32 offset) {
  if (offset >= text.length) return 0;
  return reverse_bytes(load_bytes<u64>(text.bytes + offset, text.length - offset));
}
