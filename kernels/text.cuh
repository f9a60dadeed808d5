// The functions of strings that write no bytes: they give a number, or a part of their operand.
#pragma once

#include "scalar.cuh"
#include "utf8.cuh"

// The first operand of each is a string. Positions count letters from 1.
enum class TextFunction : u32 {
  Bytes,
  Letters,

  // The second operand of these is a string too.
  StartsWith,
  EndsWith,
  Contains,
  Position,   // Gives 0 if there is no match.
  After,      // Gives what follows the first match, or null.
  TrimStart,  // Removes any of the second operand's letters.
  TrimEnd,
  Like,
  // The pattern has no ASCII capitals. The third operand is a span of CaseMappings, from letters
  // beyond ASCII to the pattern's letters that they match.
  LikeInAnyCase,
  SplitPart,  // The third operand counts from 1, or backward from -1. A 0 is in doubt.

  Left,       // A negative count leaves out so many letters at the other end.
  Right,      // Counts as Left does.
  Substring,  // Takes a position and a count. Doubts the least i64, and a negative count.
};

// On a mismatch, the last `%` takes one more letter. Earlier ones never need to.
__device__ __noinline__ inline bool is_like(Text text, Text pattern, bool any_case, Text folds) {
  u32 at = 0, in_pattern = 0, retry_at = 0, after_percent = NO_MATCH;
  while (true) {
    const bool has_symbol = in_pattern < pattern.length;
    const u8 symbol = has_symbol ? pattern.bytes[in_pattern] : 0;
    if (symbol == '%') {
      after_percent = ++in_pattern;
      retry_at = at;
      if (in_pattern == pattern.length) return true;
      continue;
    }
    if (at == text.length) return !has_symbol;
    if (has_symbol) {
      in_pattern += symbol == '\\' && in_pattern + 1 < pattern.length;
      const Text wanted = letter_at(pattern, in_pattern), letter = letter_at(text, at);
      u64 code = code_of(letter);
      if (any_case) code = code < 0x80 ? swap_case(code, 'A') : map_letter(folds, letter).bytes;
      in_pattern += wanted.length;
      at += letter.length;
      if (symbol == '_' || code == code_of(wanted)) continue;
    }
    if (after_percent == NO_MATCH) return false;
    at = retry_at += letter_at(text, retry_at).length;
    in_pattern = after_percent;
  }
}

DEVICE Text trim_start(Text text, Text letters) {
  while (text.length > 0) {
    const Text first = letter_at(text, 0);
    if (find_text(letters, first, 0) == NO_MATCH) break;
    text = part_of(text, first.length, text.length);
  }
  return text;
}

DEVICE Text trim_end(Text text, Text letters) {
  while (text.length > 0) {
    u32 last = text.length - 1;
    while (last > 0 && continues_letter(text.bytes[last])) last--;
    if (find_text(letters, part_of(text, last, text.length), 0) == NO_MATCH) break;
    text.length = last;
  }
  return text;
}

// An empty delimiter splits nothing, and a part that does not exist is empty.
DEVICE Text split_part(Text text, Text delimiter, i64 part) {
  const bool is_forward = part > 0;
  for (;; part += is_forward ? -1 : 1) {
    const u32 at = delimiter.length == 0 ? NO_MATCH
                   : is_forward          ? find_text(text, delimiter, 0)
                                         : find_last_text(text, delimiter);
    const bool is_wanted = part == 1 || part == -1;
    if (at == NO_MATCH) return part_of(text, 0, is_wanted ? text.length : 0);
    const bool takes_front = is_wanted == is_forward;
    text = takes_front ? part_of(text, 0, at) : part_of(text, at + delimiter.length, text.length);
    if (is_wanted) return text;
  }
}

// The letters from `begin` to `end`, which count from 0 and may lie outside of the text.
DEVICE Text letters_between(Text text, i128 begin, i128 end) {
  auto clamped = [&](i128 count) {
    return u32(lesser<i128>(greater<i128>(count, 0), text.length));
  };
  const u32 first = clamped(begin), last = clamped(end);
  const Text rest = part_of(text, end_of_letters(text, first), text.length);
  return last == text.length ? rest : part_of(rest, 0, end_of_letters(rest, last - first));
}

DEVICE Value compute_text(TextFunction function, Text text, i128 b, i128 c) {
  const Text other = text_of(b);
  switch (function) {
    case TextFunction::Bytes:
      return Value::of(text.length);
    case TextFunction::Letters:
      return Value::of(count_letters(text));
    case TextFunction::StartsWith:
      return Value::of(occurs_at(text, 0, other));
    case TextFunction::EndsWith:
      return Value::of(occurs_at(text, text.length - lesser(text.length, other.length), other));
    case TextFunction::Contains:
      return Value::of(find_text(text, other, 0) != NO_MATCH);
    case TextFunction::Position: {
      const u32 at = find_text(text, other, 0);
      return Value::of(at == NO_MATCH ? 0 : count_letters(part_of(text, 0, at)) + 1);
    }
    case TextFunction::After: {
      const u32 at = find_text(text, other, 0);
      if (at == NO_MATCH) return {};
      return Value::of(span_of(part_of(text, at + other.length, text.length)));
    }
    case TextFunction::TrimStart:
      return Value::of(span_of(trim_start(text, other)));
    case TextFunction::TrimEnd:
      return Value::of(span_of(trim_end(text, other)));
    case TextFunction::Like:
    case TextFunction::LikeInAnyCase:
      return Value::of(is_like(text, other, function == TextFunction::LikeInAnyCase, text_of(c)));
    case TextFunction::SplitPart:
      if (c == 0) return Value::doubt();
      return Value::of(span_of(split_part(text, other, i64(c))));
    default:
      i128 begin = b - 1, end = begin + c;
      if (function == TextFunction::Left) {
        begin = 0;
        end = b < 0 ? count_letters(text) + b : b;
      } else if (function == TextFunction::Right) {
        begin = b < 0 ? -b : count_letters(text) - b;
        end = text.length;
      } else if (c < 0 || begin != i64(begin)) {
        return Value::doubt();
      }
      return Value::of(span_of(letters_between(text, begin, end)));
  }
}
