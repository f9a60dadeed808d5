// Loads at any alignment. They read only the aligned words that hold some of what is wanted;
// allocations are padded to whole words.
#pragma once

#include "platform.cuh"

constexpr u64 HIGH_BITS = 0x8080808080808080;

DEVICE u32 shift_down(u32 low, u32 high, u32 bits) { return __funnelshift_r(low, high, bits); }
DEVICE u64 shift_down(u64 low, u64 high, u32 bits) {
  return low >> bits | high << 1 << (63 - bits);
}

// The high word of the pair, shifted by the low 5 of `bits`.
DEVICE u32 shift_up(u32 low, u32 high, u32 bits) { return __funnelshift_l(low, high, bits); }

// All ones if no bit is set.
DEVICE u32 highest_bit(u32 word) { return 31 - __clz(word); }

// `count` bits, at most a word's, from bit `first` of `bytes` on. The lowest comes first.
template <class Word>
DEVICE Word load_bits(const u8* bytes, u64 first, u32 count) {
  constexpr u32 BITS = 8 * sizeof(Word);
  if (count == 0) return 0;
  const u8* start = bytes + first / 8;
  const u32 skew = u32(reinterpret_cast<u64>(start) % sizeof(Word));
  const Word* words = in_global(reinterpret_cast<const Word*>(start - skew));
  const u32 shift = 8 * skew + u32(first % 8);
  const Word low = words[0], high = shift + count > BITS ? words[1] : 0;
  return shift_down(low, high, shift) & ~Word(0) >> (BITS - count);
}

// A little-endian word, with zeros beyond the `available` bytes.
template <class Word>
DEVICE Word load_bytes(const u8* bytes, u32 available = sizeof(Word)) {
  return load_bits<Word>(bytes, 0, 8 * lesser<u32>(available, sizeof(Word)));
}

DEVICE u64 reverse_bytes(u64 word) {
  return u64(__byte_perm(u32(word), 0, 0x0123)) << 32 | __byte_perm(u32(word >> 32), 0, 0x0123);
}

// Part of a file, shorter than 2 GiB.
struct Extent {
  const u8* bytes;
  u32 size;

  DEVICE u32 operator[](u32 at) const { return in_global(bytes)[at]; }
  DEVICE u32 word_at(u32 at) const { return load_bytes<u32>(bytes + at, size - at); }
  DEVICE Extent from(u32 at) const { return {bytes + at, size - at}; }
  DEVICE Extent first(u32 count) const { return {bytes, count}; }

  // What follows a length of 4 bytes, if all of it is there.
  DEVICE bool has_prefixed() const { return size >= 4 && word_at(0) <= size - 4; }
  DEVICE Extent prefixed() const {
    return has_prefixed() ? Extent{bytes + 4, word_at(0)} : from(size);
  }

  // Reads 7 bits a byte and moves `at` past them. Returns false if they do not end.
  DEVICE bool read_varint(u32& at, u64& number) const {
    number = 0;
    for (u32 shift = 0; shift < 64 && at < size; shift += 7) {
      const u64 byte = (*this)[at++];
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }
};
