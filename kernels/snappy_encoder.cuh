// Writes a piece as elements of Snappy's raw format, which codecs.cuh reads.
#pragma once

#include "piece.cuh"

namespace compression {

// The few bytes that begin an element, the first in the lowest bits.
struct SnappyTag {
  static constexpr u32 LONGEST_COPY = 64;

  u32 bytes, size;

  // A length above 60 follows in one or two bytes. No literals need no element.
  static DEVICE SnappyTag of_literals(u32 length) {
    if (length == 0) return {0, 0};
    if (length <= 60) return {(length - 1) << 2, 1};
    const u32 extra = length <= 256 ? 1 : 2;
    return {(59 + extra) << 2 | (length - 1) << 8, 1 + extra};
  }

  static DEVICE SnappyTag of_copy(u32 length, u32 distance) {
    if (length == 0) return {0, 0};
    if (length >= 4 && length < 12 && distance < 2048) {
      return {1 | (length - 4) << 2 | distance >> 8 << 5 | (distance & 0xff) << 8, 2};
    }
    return {2 | (length - 1) << 2 | distance << 8, 3};
  }

  // For one thread. Returns the end of what it has written.
  DEVICE u8* store(u8* to) const {
    store_number(to, bytes, size);
    return to + size;
  }
};

// Lazy matching does not pay here, since the literals that it leaves cost a tag of their own.
struct SnappyCosts {
  static constexpr u32 HASHED_BYTES = 4, LAZY_POSITIONS = 0, LITERAL_BITS = 8;

  // A match often splits a run of literals, whose second half then needs a tag too.
  static DEVICE u32 match_bits(u32 length, u32 distance, bool) {
    return 8 * SnappyTag::of_copy(length, distance).size + 4;
  }
};

// A stream begins with its page's size, 7 bits to a byte.
DEVICE void write_snappy_preamble(u32 page_size, ByteWriter& out) {
  for (; page_size >= 0x80; page_size >>= 7) out.append_number(page_size | 0x80, 1);
  out.append_number(page_size, 1);
}

// Each lane writes one sequence at a time. A copy is shorter than its match by at least the byte of
// a short literal tag. So only runs of over 60 literals make a piece grow, and it fits its slot.
DEVICE void write_snappy_elements(ParsedPiece piece, ByteWriter& out) {
  constexpr u32 LONGEST = SnappyTag::LONGEST_COPY;
  u32 consumed = 0;
  for (u32 first = 0; first < piece.count; first += WARP) {
    const Sequence sequence = piece.sequence_at(first + lane_id());
    const u32 full_copies = sequence.length / LONGEST;
    const SnappyTag literals = SnappyTag::of_literals(sequence.literals),
                    full = SnappyTag::of_copy(LONGEST, sequence.offset),
                    rest = SnappyTag::of_copy(sequence.length % LONGEST, sequence.offset);
    const u32 from = claim(consumed, sequence.literals + sequence.length);
    const u32 to =
        claim(out.size, literals.size + sequence.literals + full_copies * full.size + rest.size);

    u8* copies = literals.store(out.bytes + to) + sequence.literals;
    for (u32 i = 0; i < full_copies; i++) copies = full.store(copies);
    rest.store(copies);
    copy_runs(out.bytes, to + literals.size, piece.input.bytes, from, sequence.literals);
  }

  const Extent last_literals = piece.input.from(consumed);
  const SnappyTag tag = SnappyTag::of_literals(last_literals.size);
  out.append_number(tag.bytes, tag.size);
  out.append(last_literals.bytes, last_literals.size);
}

}  // namespace compression
