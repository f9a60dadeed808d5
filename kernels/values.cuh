// Turns a page's stored values into the column's, and puts each in its row.
#pragma once

#include "page.cuh"
#include "strings.cuh"
#include "unit.cuh"

// A value as a page holds it. BYTE_STREAM_SPLIT puts its bytes `stride` apart.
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

constexpr u64 HIGH_BITS = 0x8080808080808080;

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

// A page's values are numbered without its nulls. With nulls, `read_levels` has listed their rows.
class ValueWriter {
  const u32* row_list;
  // Copies, since the compiler cannot tell that no store changes the page.
  u8* out;
  const u8* heap;
  Conversion conversion;

  DEVICE u8* address_of(u32 value, u32 width) const {
    return in_global(out) + u64(row_list ? in_global(row_list)[value] : value) * width;
  }

  // Writes a value whose `i`th 8 bytes are `word(i)`.
  template <class Word>
  DEVICE void put_words(u32 value, Word word) const {
    const u32 width = page.width;
    u8* to = address_of(value, width);
    with_unit(width % 8 == 0 ? 8 : width & -width, [&](auto unit) {
      if constexpr (sizeof unit <= 8) {
        for (u32 at = 0; at < width; at += 8) {
          const u64 bytes = word(at / 8);
          for (u32 i = 0; i < 8 && at + i < width; i += sizeof unit) {
            *reinterpret_cast<decltype(unit)*>(to + at + i) = decltype(unit)(bytes >> 8 * i);
          }
        }
      }
    });
  }

  DEVICE void put_big_endian(u32 value, Stored stored) const {
    const u64 sign = stored.length > 0 && stored.word(0, 1) >= 0x80 ? ~0ull : 0;
    put_words(value, [&](u32 i) {
      if (8 * i >= stored.length) return sign;
      const u32 end = stored.length - 8 * i, count = lesser(end, 8u);
      const u64 bytes = reverse_bytes(stored.word(end - count, count));
      return count == 8 ? bytes : shift_down(bytes, sign, 64 - 8 * count);
    });
  }

  // Nanoseconds within a day, then the Julian day.
  DEVICE void put_int96(u32 value, Stored stored) const {
    constexpr i64 EPOCH_DAY = 2'440'588, DAY = 86'400'000'000'000;
    const i64 days = i32(stored.word(8, 4)) - EPOCH_DAY, scale = page.scale;
    put<u64>(value, u64(days) * u64(DAY / scale) + u64(i64(stored.word(0, 8)) / scale));
  }

  DEVICE void put_bytes(u32 value, Stored stored, u32 first) const {
    put_words(value,
              [&](u32 i) { return stored.word(first + 8 * i, lesser(page.width - 8 * i, 8u)); });
  }

 public:
  const Page& page;
  Outcome& outcome;
  const u32 count;
  bool used_heap = false;

  DEVICE ValueWriter(const PageBatch& batch, u32 item)
      : page(batch.pages[item]),
        outcome(batch.outcomes[item]),
        count(page.levels == Levels::None ? page.rows : outcome.values) {
    row_list = count == page.rows ? nullptr : batch.lists + page.row_list;
    out = page.out;
    heap = page.heap;
    conversion = page.conversion;
  }

  template <class T>
  DEVICE void put(u32 value, T converted) const {
    *reinterpret_cast<T*>(address_of(value, sizeof(T))) = converted;
  }

  // `bits` holds a number of the stored width.
  DEVICE void put_integer(u32 value, u64 bits) const {
    const i64 number = (page.stored_width == 4 ? i32(bits) : i64(bits)) * i64(page.scale);
    put_words(value, [&](u32 i) { return u64(i == 0 ? number : number >> 63); });
  }

  // For a value of the stored width.
  DEVICE void put_fixed(u32 value, Stored stored) const {
    switch (conversion) {
      case Conversion::Integer:
        return put_integer(value, stored.word(0, stored.length));
      case Conversion::BigEndian:
        return put_big_endian(value, stored);
      case Conversion::Int96:
        return put_int96(value, stored);
      default:
        return put_bytes(value, stored,
                         conversion == Conversion::LastBytes ? stored.length - page.width : 0);
    }
  }

  // For a value whose length the page gives. A string must lie in the heap.
  DEVICE void put_sized(u32 value, Stored stored) {
    if (conversion < Conversion::Binary) {
      const bool fits =
          page.stored_width ? stored.length == page.stored_width : stored.length <= page.width;
      return fits ? put_fixed(value, stored) : outcome.report(Fault::ValueLength);
    }
    View view = view_of(stored);
    if (view.in_heap()) {
      view.move_to(stored.bytes - heap);
      used_heap = true;
    }
    put(value, view);
    if (conversion == Conversion::Utf8 && !is_utf8(stored)) outcome.report(Fault::Utf8);
  }

  // Whole warps call this after `put_sized`.
  DEVICE void report_heap() const {
    if (__any_sync(ALL_LANES, used_heap) && lane_id() == 0) outcome.uses_heap = 1;
  }
};

// Gives values `first + i`, for each `i` below `count`, the fixed-width `entries[entry_of(i)]`. The
// whole block calls this. The usual types keep several loads in flight.
template <class EntryOf>
DEVICE void copy_values(const ValueWriter& writer, u32 first, u32 count, const u8* entries,
                        EntryOf entry_of) {
  constexpr u32 IN_FLIGHT = 4;
  const u32 stored_width = writer.page.stored_width, width = writer.page.width;
  auto entry = [&](u32 i) { return entries + u64(entry_of(i)) * stored_width; };
  auto copy = [&](auto load, auto convert) {
    for (u32 base = threadIdx.x; base < count; base += IN_FLIGHT * THREADS) {
      decltype(load(entries)) loaded[IN_FLIGHT];
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++)
        loaded[i] = load(entry(lesser(base + i * THREADS, count - 1)));
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) {
        if (base + i * THREADS < count) writer.put(first + base + i * THREADS, convert(loaded[i]));
      }
    }
  };
  auto load_4 = [](const u8* from) { return i32(load_bytes<u32>(from)); };
  auto load_8 = [](const u8* from) { return i64(load_bytes<u64>(from)); };
  auto load_16 = [](const u8* from) { return *in_global(reinterpret_cast<const Bytes16*>(from)); };
  auto keep = [](auto value) { return value; };
  auto widen = [](i64 number) { return Bytes16{u64(number), u64(number >> 63)}; };

  const bool is_integer = writer.page.conversion == Conversion::Integer;
  if (is_integer && stored_width == 4 && width == 4) return copy(load_4, keep);
  if (is_integer && stored_width == 8 && width == 8) return copy(load_8, keep);
  if (is_integer && stored_width == 4 && width == 16) return copy(load_4, widen);
  if (is_integer && stored_width == 8 && width == 16) return copy(load_8, widen);
  if (writer.page.conversion == Conversion::FirstBytes && stored_width == 16 && width == 16 &&
      reinterpret_cast<u64>(entries) % 16 == 0) {
    return copy(load_16, keep);
  }
  for (u32 i = threadIdx.x; i < count; i += THREADS) {
    writer.put_fixed(first + i, {entry(i), stored_width});
  }
}
