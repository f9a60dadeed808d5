// Strings and binaries on the device: Arrow's 16-byte views over one heap per column.
#pragma once

#include "platform.cuh"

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

// The 8 bytes from `offset` on as a big-endian number, with zeros past the end. It reads only the
// aligned words that hold some of them; allocations are padded to whole words.
DEVICE u64 leading_bytes(Text text, u32 offset) {
  if (offset >= text.length) return 0;
  const u32 wanted = lesser(text.length - offset, 8u);
  const u8* start = text.bytes + offset;
  const u32 skew = u32(reinterpret_cast<u64>(start) % 8);
  const u64* aligned = reinterpret_cast<const u64*>(start - skew);

  u64 bytes = aligned[0] >> (8 * skew);
  if (skew + wanted > 8) bytes |= aligned[1] << (64 - 8 * skew);
  const u64 swapped =
      u64(__byte_perm(u32(bytes), 0, 0x0123)) << 32 | __byte_perm(u32(bytes >> 32), 0, 0x0123);
  return swapped & ~0ull << (64 - 8 * wanted);
}
