// Turns a page's stored values into the column's, and puts each in its row.
#pragma once

#include "page.cuh"
#include "stored.cuh"
#include "unit.cuh"

// A page's values are numbered without its nulls. With nulls, `read_levels` has listed their rows.
// A writer that `SELECTS` drops the rows outside the page's selection, and closes the gaps.
template <bool SELECTS>
class ValueWriter {
  static constexpr u32 LONG_TEXT = 1024;
  static_assert(LONG_TEXT > SLICE_BYTES, "no two long texts begin in one slice");

  const u32* row_list;
  // Copies, since the compiler cannot tell that no store changes the page.
  u8* out;
  const u8* heap;
  Conversion conversion;
  // For `finish_sized`.
  bool used_heap = false;
  Stored long_text{};

  DEVICE u32 row_of(u32 value) const { return row_list ? in_global(row_list)[value] : value; }

  DEVICE bool wants(u32 value) const {
    return !SELECTS || selection.has(first_row + row_of(value));
  }

  DEVICE u8* address_of(u32 value, u32 width) const {
    const u32 place = SELECTS ? selection.before(first_row + row_of(value)) : row_of(value);
    return in_global(out) + u64(place) * width;
  }

  // Writes a value whose `i`th 8 bytes are `word(i)`.
  template <class Word>
  DEVICE void put_words(u32 value, Word word) const {
    if (!wants(value)) return;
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
  // The selected rows of the column, and where the page's begin among them all.
  Marks selection{};
  u32 first_row = 0;

  DEVICE ValueWriter(const PageBatch& batch, u32 item)
      : page(batch.pages[item]),
        outcome(batch.outcomes[item]),
        count(page.levels == Levels::None ? page.rows : outcome.values) {
    row_list = count == page.rows ? nullptr : batch.lists + page.row_list;
    out = page.out;
    heap = page.heap;
    conversion = page.conversion;
    if (SELECTS && page.selection.bits) {
      selection = page.selection;
      first_row = page.first_row;
    }
  }

  // Writes each value at the place in `page.out` that its number names.
  DEVICE ValueWriter(const Page& page, Outcome& outcome)
      : row_list(nullptr),
        out(page.out),
        heap(page.heap),
        conversion(page.conversion),
        page(page),
        outcome(outcome),
        count(page.rows) {}

  template <class T>
  DEVICE void put(u32 value, T converted) const {
    if (wants(value)) *reinterpret_cast<T*>(address_of(value, sizeof(T))) = converted;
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
    if (wants(value)) {
      View view = view_of(stored);
      if (view.in_heap()) {
        view.move_to(stored.bytes - heap);
        used_heap = true;
      }
      put(value, view);
    }
    if (conversion != Conversion::Utf8) return;
    if (stored.length >= LONG_TEXT) {
      long_text = stored;
    } else if (!is_utf8(stored)) {
      outcome.report(Fault::Utf8);
    }
  }

  // Whole warps call this after `put_sized`, before a thread can have put two long texts.
  DEVICE void finish_sized() {
    if (__any_sync(ALL_LANES, used_heap) && lane_id() == 0) outcome.uses_heap = 1;
    for (u32 lanes = __ballot_sync(ALL_LANES, long_text.length > 0); lanes; lanes &= lanes - 1) {
      const u32 lane = __ffs(lanes) - 1;
      const u64 address = __shfl_sync(ALL_LANES, reinterpret_cast<u64>(long_text.bytes), lane);
      const u32 length = __shfl_sync(ALL_LANES, long_text.length, lane);
      if (!is_my_piece_utf8({reinterpret_cast<const u8*>(address), length}))
        outcome.report(Fault::Utf8);
    }
    long_text = {};
  }
};

// Gives values `first + i`, for each `i` below `count`, the fixed-width `entries[entry_of(i)]`. The
// whole block calls this. The usual types keep several loads in flight.
template <bool SELECTS, class EntryOf>
DEVICE void copy_values(const ValueWriter<SELECTS>& writer, u32 first, u32 count, const u8* entries,
                        EntryOf entry_of) {
  constexpr u32 IN_FLIGHT = 4;
  const u32 stored_width = writer.page.stored_width, width = writer.page.width;
  auto entry = [&](u32 i) { return entries + u64(entry_of(i)) * stored_width; };
  auto copy = [&](auto load, auto convert) {
    for (u32 base = threadIdx.x; base < count; base += IN_FLIGHT * THREADS) {
      decltype(load(entries)) loaded[IN_FLIGHT];
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) {
        loaded[i] = load(entry(lesser(base + i * THREADS, count - 1)));
      }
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

// As `copy_values`. In a page with no nulls, the threads take only the selected values, so a
// dropped row costs nothing and the stores are dense.
template <bool SELECTS, class EntryOf>
DEVICE void copy_wanted_values(const ValueWriter<SELECTS>& writer, u32 first, u32 count,
                               const u8* entries, EntryOf entry_of) {
  if (!SELECTS || writer.count < writer.page.rows) {
    return copy_values(writer, first, count, entries, entry_of);
  }
  const Marks selection = writer.selection;
  const u32 row = writer.first_row + first, rank = selection.before(row);
  copy_values(ValueWriter<false>(writer.page, writer.outcome), rank,
              selection.before(row + count) - rank, entries,
              [&](u32 i) { return entry_of(selection.at(rank + i) - row); });
}
