// The pieces that pages are cut into for compression, and the means of writing one. A warp works on
// a piece alone. Unless a comment says otherwise, all its lanes call each function together, and
// hold the same values in their copies of each object.
#pragma once

#include "block_sum.cuh"
#include "bytes.cuh"
#include "tuning.h"

// At most PIECE_BYTES of a page. An empty page has one empty piece.
struct PagePiece {
  u64 start;  // In the input.
  u64 slot;   // Where its compressed form starts in the output. A multiple of 8.
  u32 size;
  u32 bytes_before;  // In its page.
  u32 page_size;
  u32 padding;

  DEVICE bool is_first() const { return bytes_before == 0; }
  DEVICE bool is_last() const { return bytes_before + size == page_size; }
};

// A piece of n bytes needs a slot of n + n / 32 + 16 bytes. The scratch memory is twice as large as
// the output, and is divided in the same way.
struct PieceBatch {
  const u8* input;
  const PagePiece* pieces;
  u8* scratch;
  u32* sequence_counts;
  u8* output;
  u32* compressed_sizes;
};

namespace compression {

constexpr u32 SHORTEST_MATCH = 4;
// Positions and distances have 16 bits, with room for a step past the end and Zstandard's offsets.
static_assert(LEAD_IN_BYTES + PIECE_BYTES + WARP <= 1 << 16);

// Some literals, and then a match of `length` bytes that lies `offset` bytes back.
struct alignas(8) Sequence {
  u16 literals;
  u16 offset;
  u32 length;
};
static_assert(sizeof(Sequence) <= 2 * SHORTEST_MATCH, "a match pays for its scratch memory");

// A piece with its sequences. The bytes after the last match are literals too.
struct ParsedPiece {
  Extent input;
  Sequence* sequences;
  u32 count;

  // Past the last sequence, this gives one of no bytes.
  DEVICE Sequence sequence_at(u32 index) const {
    return index < count ? sequences[index] : Sequence{};
  }
};

// Gives each lane the next `size` units from `cursor` on, in the order of the lanes. Returns where
// this lane's units start, and moves the cursor past them all.
DEVICE u32 claim(u32& cursor, u32 size) {
  const u32 end = cursor + warp_inclusive_sum(size);
  cursor = __shfl_sync(ALL_LANES, end, WARP - 1);
  return end - size;
}

// The `value` of the nearest of `lanes` below this lane, or `otherwise` if none is below it.
DEVICE u32 from_nearest_below(u32 lanes, u32 value, u32 otherwise) {
  const u32 below = lanes & lanes_below();
  const u32 found = __shfl_sync(ALL_LANES, value, highest_bit(below | 1));
  return below != 0 ? found : otherwise;
}

// Copies one run of bytes. Each lane has several loads in flight before it stores.
DEVICE void copy_together(u8* to, const u8* from, u32 size) {
  constexpr u32 LOADS = 8;
  for (u32 first = lane_id(); first < size; first += LOADS * WARP) {
    u8 bytes[LOADS];
#pragma unroll
    for (u32 i = 0; i < LOADS; i++) bytes[i] = first + i * WARP < size ? from[first + i * WARP] : 0;
#pragma unroll
    for (u32 i = 0; i < LOADS; i++) {
      if (first + i * WARP < size) to[first + i * WARP] = bytes[i];
    }
  }
}

// One thread stores the low `size` bytes of `number`, the lowest first.
DEVICE void store_number(u8* to, u64 number, u32 size) {
  for (u32 i = 0; i < size; i++) to[i] = u8(number >> 8 * i);
}

// Copies a different run for each lane, from `input` at `from` to `output` at `to`. A lane copies a
// short run by itself, and the whole warp takes the long ones in turn.
DEVICE void copy_runs(u8* output, u32 to, const u8* input, u32 from, u32 size) {
  constexpr u32 LONG_RUN = 48;
  for (u32 at = 0; size < LONG_RUN && at < size; at += 8) {
    const u32 count = lesser(size - at, 8u);
    store_number(output + to + at, load_bytes<u64>(input + from + at, count), count);
  }
  for (u32 lanes = __ballot_sync(ALL_LANES, size >= LONG_RUN); lanes != 0; lanes &= lanes - 1) {
    const auto theirs = [&](u32 value) { return __shfl_sync(ALL_LANES, value, __ffs(lanes) - 1); };
    const u32 their_to = theirs(to), their_from = theirs(from), their_size = theirs(size);
    copy_together(output + their_to, input + their_from, their_size);
  }
}

// Appends bytes to global memory. Those that do not fit in its room are counted, but not written.
struct ByteWriter {
  u8* bytes;
  u32 room;
  u32 size = 0;

  // Appends the low `count` bytes of `number`, the lowest first.
  DEVICE void append_number(u64 number, u32 count) {
    if (lane_id() < count && size + count <= room) {
      bytes[size + lane_id()] = u8(number >> 8 * lane_id());
    }
    size += count;
  }

  DEVICE void append(const u8* from, u32 count) {
    if (size + count <= room) copy_together(bytes + size, from, count);
    size += count;
  }

  // Skips `count` bytes, and returns a writer that can fill them in later.
  DEVICE ByteWriter reserve(u32 count) {
    const ByteWriter gap{bytes, room, size};
    size += count;
    return gap;
  }
};

}  // namespace compression
