// Counting and searching in UTF-8, 8 bytes at a time.
#pragma once

#include "marks.cuh"
#include "strings.cuh"

constexpr u32 NO_MATCH = 0xffffffff;
constexpr u64 EACH_BYTE = 0x0101010101010101;

DEVICE Text part_of(Text text, u32 begin, u32 end) { return {text.bytes + begin, end - begin}; }

// The 8 bytes from `at` on as a little-endian number, with zeros past the end.
DEVICE u64 word_of(Text text, u32 at) {
  return at < text.length ? load_bytes<u64>(text.bytes + at, text.length - at) : 0;
}

// The high bit of each byte of `word` that equals `byte`.
DEVICE u64 bytes_equal_to(u64 word, u8 byte) {
  const u64 differences = word ^ byte * EACH_BYTE;
  return ~(((differences & ~HIGH_BITS) + ~HIGH_BITS) | differences) & HIGH_BITS;
}

DEVICE u32 first_marked_byte(u64 marks) {
  return u32(marks) != 0 ? (__ffs(u32(marks)) - 1) / 8 : 4 + (__ffs(u32(marks >> 32)) - 1) / 8;
}

DEVICE bool continues_letter(u8 byte) { return (byte & 0xc0) == 0x80; }

// How many letters begin in the 8 bytes from `at` on.
DEVICE u32 letters_in_word(Text text, u32 at) {
  const u64 word = word_of(text, at), continuing = word & ~(word << 1) & HIGH_BITS;
  return lesser(text.length - at, 8u) - __popc(u32(continuing) | u32(continuing >> 33));
}

DEVICE u32 count_letters(Text text) {
  u32 letters = 0;
  for (u32 at = 0; at < text.length; at += 8) letters += letters_in_word(text, at);
  return letters;
}

// Where the first `letters` letters end, or the text if it has fewer.
DEVICE u32 end_of_letters(Text text, u32 letters) {
  u32 at = 0;
  for (; at < text.length; at += 8) {
    const u32 here = letters_in_word(text, at);
    if (here > letters) break;
    letters -= here;
  }
  for (; at < text.length; at++) {
    if (!continues_letter(text.bytes[at]) && letters-- == 0) return at;
  }
  return text.length;
}

// The letter that begins at `at`, which is within the text.
DEVICE Text letter_at(Text text, u32 at) {
  const u8 first = text.bytes[at];
  const u32 length = first < 0x80 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  return {text.bytes + at, lesser(length, text.length - at)};
}

// A letter's bytes as a little-endian number.
DEVICE u32 code_of(Text letter) {
  return letter.length == 1 ? letter.bytes[0] : load_bytes<u32>(letter.bytes, letter.length);
}

DEVICE bool occurs_at(Text text, u32 at, Text needle) {
  if (needle.length > text.length - at) return false;
  const Text part = {text.bytes + at, needle.length};
  for (u32 i = 0; i < needle.length; i += 8) {
    if (word_of(part, i) != word_of(needle, i)) return false;
  }
  return true;
}

// Where `needle` first occurs from `from` on, or NO_MATCH. Only the places that have its first two
// bytes are compared in full.
__device__ __noinline__ inline u32 find_text(Text text, Text needle, u32 from) {
  if (needle.length == 0) return from;
  const u64 head = word_of(needle, 0);
  u64 next = word_of(text, from);
  for (u32 at = from; at + needle.length <= text.length; at += 8) {
    const u64 word = next;
    next = word_of(text, at + 8);
    u64 places = bytes_equal_to(word, u8(head));
    if (needle.length > 1) places &= bytes_equal_to(word >> 8 | next << 56, u8(head >> 8));
    for (; places != 0; places &= places - 1) {
      const u32 place = at + first_marked_byte(places);
      if (place < text.length && occurs_at(text, place, needle)) return place;
    }
  }
  return NO_MATCH;
}

// Where `needle` last occurs, or NO_MATCH.
DEVICE u32 find_last_text(Text text, Text needle) {
  for (u32 end = text.length + 1; end-- > needle.length;) {
    if (occurs_at(text, end - needle.length, needle)) return end - needle.length;
  }
  return NO_MATCH;
}

// The letter whose code is `letter` becomes the first `length` of `bytes`.
struct CaseMapping {
  u32 letter;
  u32 length;
  u64 bytes;
};

// What a span of CaseMappings, sorted by letter, makes of `letter`. One that it lacks is unchanged.
DEVICE CaseMapping map_letter(Text table, Text letter) {
  const CaseMapping* mappings = reinterpret_cast<const CaseMapping*>(table.bytes);
  const u32 count = table.length / sizeof(CaseMapping), code = code_of(letter);
  const u32 place = first_failing({0, count}, [&](u32 i) { return mappings[i].letter < code; });
  const bool is_listed = place < count && mappings[place].letter == code;
  return is_listed ? mappings[place] : CaseMapping{code, letter.length, code};
}

// Changes the case of those ASCII bytes that are among the 26 letters from `first` on.
DEVICE u64 swap_case(u64 word, u8 first) {
  const u64 from_first = word + (0x80 - first) * EACH_BYTE, beyond = from_first - 26 * EACH_BYTE;
  return word ^ (from_first & ~beyond & HIGH_BITS) >> 2;
}
