// The bytes of a Parquet page, as one block of threads appends to them.
#pragma once

#include "block_sum.cuh"
#include "strings.cuh"
#include "tuning.h"

// One thread's output of numbers of any width, lowest bit first. It must end on a whole byte.
class BitPacker {
 public:
  DEVICE explicit BitPacker(u8* to) : to(to) {}

  // `value` has no more than `width` bits.
  DEVICE void put(u64 value, u32 width) {
    put_word(u32(value), lesser(width, 32u));
    if (width > 32) put_word(u32(value >> 32), width - 32);
  }

  DEVICE void put_varint(u64 value) {
    for (; value >= 0x80; value >>= 7) put_word(u8(value) | 0x80, 8);
    put_word(u32(value), 8);
  }

 private:
  u8* to;
  u64 pending = 0;
  u32 pending_bits = 0;

  DEVICE void put_word(u32 value, u32 width) {
    pending |= u64(value) << pending_bits;
    for (pending_bits += width; pending_bits >= 8; pending_bits -= 8, pending >>= 8) {
      *to++ = u8(pending);
    }
  }
};

DEVICE u32 significant_bits(u64 value) {
  return value >> 32 ? 64 - __clz(u32(value >> 32)) : 32 - __clz(u32(value));
}

DEVICE u32 varint_size(u64 value) { return divide_up(significant_bits(value | 1), 7); }

// Copies `text` with a team of so many `threads`, of which this one is number `thread`.
DEVICE void copy_in_team(u8* to, Text text, u32 thread, u32 threads) {
  for (u32 at = 8 * thread; at < text.length; at += 8 * threads) {
    const u64 word = load_bytes<u64>(text.bytes + at, text.length - at);
#pragma unroll
    for (u32 i = 0; i < 8; i++) {
      if (at + i < text.length) to[at + i] = u8(word >> 8 * i);
    }
  }
}

// Every thread of the block calls each method, and so has the same `size`.
struct PageBody {
  u8* start;
  u32 size = 0;

  // Appends `bytes` that the threads fill together.
  DEVICE u8* claim_for_block(u32 bytes) {
    size += bytes;
    return start + (size - bytes);
  }

  // Appends this thread's own `bytes`, after those of the threads below it. This is a barrier.
  DEVICE u8* claim_for_thread(u32 bytes) {
    __shared__ u32 warp_totals[THREADS / WARP];
    const BlockSum<u32> sum = block_sum(bytes, warp_totals);
    __syncthreads();  // The next call overwrites the totals.
    return claim_for_block(sum.total) + sum.before;
  }

  // Appends what `append` does, after four bytes that say how much that is.
  template <class Append>
  DEVICE void append_with_length(Append append) {
    BitPacker length(claim_for_block(4));
    const u32 before = size;
    append();
    if (threadIdx.x == 0) length.put(size - before, 32);
  }

  // Appends `count` byte arrays, each after four bytes of its length if they `have_lengths`.
  template <class Get>
  DEVICE void append_texts(u32 count, bool have_lengths, Get text_of) {
    for (u32 tile = 0; tile < count; tile += THREADS) {
      const u32 i = tile + threadIdx.x, head = i < count && have_lengths ? 4 : 0;
      const Text text = i < count ? text_of(i) : Text{};
      u8* const to = claim_for_thread(head + text.length) + head;
      if (head > 0) BitPacker(to - head).put(text.length, 32);
      copy_each(to, text);
    }
  }

 private:
  // Each lane copies a short text alone. The warp copies the long ones in turn.
  static DEVICE void copy_each(u8* to, Text text) {
    const bool is_long = text.length > LONE_COPY_BYTES;
    if (!is_long) copy_in_team(to, text, 0, 1);
    for (u32 lanes = __ballot_sync(ALL_LANES, is_long); lanes != 0; lanes &= lanes - 1) {
      const auto of_owner = [&](auto value) {
        return decltype(value)(__shfl_sync(ALL_LANES, u64(value), __ffs(lanes) - 1));
      };
      u8* const owners = of_owner(to);
      copy_in_team(owners, Text{of_owner(text.bytes), of_owner(text.length)}, lane_id(), WARP);
    }
  }
};
