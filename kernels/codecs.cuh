// Snappy and LZ4 as formats for sequence.cuh.
#pragma once

#include "byte_tile.cuh"
#include "sequence.cuh"

template <u32 COUNT>
struct Phrases {
  u32 end;
  Phrase phrases[COUNT];

  DEVICE u32 yield() const {
    u32 sum = 0;
    for (const Phrase& phrase : phrases) sum += phrase.length;
    return sum;
  }
};

// A tag's low 2 bits tell a literal from the copies with distances of 1, 2 and 4 bytes. Its high 6
// hold a length, or for a literal from 60 on, how many bytes of length follow.
struct Snappy {
  Extent input;  // Without the length in front.

  static DEVICE u32 high_bits(u32 tag) { return tag >> 2 & 63; }
  static DEVICE bool is_long_literal(u32 tag) { return (tag & 0xf3) == 0xf0; }

  // Of any other element: one of four bytes, picked by the kind.
  static DEVICE u32 short_size(u32 tag) {
    return __byte_perm(0x05030202 + high_bits(tag), 0, 0x4440 | tag % 4);
  }

  DEVICE u32 quick_size(u32, u32 window) const {
    if (!is_long_literal(window)) return short_size(window);
    return high_bits(window) == 60 ? (window >> 8 & 0xff) + 3 : UNKNOWN_SIZE;
  }

  DEVICE Phrases<1> element_at(u32 at, u32 window) const {
    const u32 kind = window % 4, high = high_bits(window), left = input.size - at;
    const u32 near = high / 8 << 8 | (window >> 8 & 0xff), far = window >> 8 & 0xffff;
    u32 length = kind == 1 ? high % 8 + 4 : high + 1, size = short_size(window);
    u32 from = kind == 1 ? near : far;
    if (kind == 0) from = at + 1;
    if (kind == 3 || is_long_literal(window)) [[unlikely]] {
      const u32 extra = kind == 3 ? 4 : high - 59;
      const u32 number = load_bytes<u32>(input.bytes + at + 1, lesser(extra, left - 1));
      from = kind == 3 ? number : from + extra;
      if (kind == 0) length = lesser(number, left) + 1, size = 1 + extra + length;
    }
    if (size > left) size = left, length = 0;
    return {at + size, {{length, from, kind == 0}}};
  }
};

// A token holds the lengths of a literal and of a copy, 4 bits each. 15 means that bytes follow to
// be added, up to the first below 255. The last token has no copy.
struct Lz4 {
  Extent input;

  static constexpr u32 MORE = 15, SHORTEST_COPY = 4;

  DEVICE u32 quick_size(u32 at, u32 window) const {
    const u32 literal = window >> 4 & 15, added = window >> 8 & 0xff;
    if (literal == MORE && added == 255) return UNKNOWN_SIZE;
    const u32 size = 3 + literal + (literal == MORE ? 1 + added : 0);
    if (window % 16 != MORE) return size;
    return at + size < input.size && input[at + size] != 255 ? size + 1 : UNKNOWN_SIZE;
  }

  // A length that does not end leaves `at` past the input.
  DEVICE u64 read_length(u32 bits, u32& at) const {
    if (bits < MORE) return bits;
    const u32 first = at;
    while (at < input.size && load_bytes<u64>(input.bytes + at, input.size - at) == ~0ull) at += 8;
    while (at < input.size && input[at] == 255) at++;
    const u64 length = MORE + 255ull * (at - first) + (at < input.size ? input[at] : 0);
    at++;
    return length;
  }

  DEVICE Phrases<2> element_at(u32 at, u32 window) const {
    at++;
    const u64 literal_length = read_length(window >> 4 & 15, at);
    if (at + literal_length > input.size) return {input.size, {}};
    const Phrase literal{u32(literal_length), at, true};
    at += literal.length;
    if (at == input.size) return {at, {literal}};

    const u32 distance = input.word_at(at) & 0xffff;
    at += 2;
    const u64 length = SHORTEST_COPY + read_length(window % 16, at);
    if (at > input.size || literal.length + length > MOST_YIELD) return {input.size, {}};
    return {at, {literal, {u32(length), distance, false}}};
  }
};
