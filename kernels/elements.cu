// string_agg and array_agg. The marked rows' values are laid end to end, each behind a header, so
// that the result for any range of rows is one stretch of that heap.
#include "marks.cuh"
#include "strings.cuh"
#include "tuning.h"

enum class ValueLayout : u32 { Bits, Fixed, Strings };

struct Elements {
  Marks rows;
  const u8* values;
  const u32* validity;
  const u8* heap;
  // string_agg's header. If null, it is array_agg's: the length in 4 bytes, all ones for a null.
  const u8* separator;
  u32 header_bytes;
  u32 width;
  ValueLayout layout;
  u32 count;

  DEVICE bool is_null(u32 row) const { return validity && !bit_at(validity, row); }

  // A boolean is one byte if true, and none if false.
  DEVICE Text value(u32 row) const {
    if (is_null(row)) return {values, 0};
    if (layout == ValueLayout::Bits)
      return {values, bit_at(reinterpret_cast<const u32*>(values), row)};
    if (layout == ValueLayout::Fixed) return {values + u64(row) * width, width};
    return text_at(reinterpret_cast<const View*>(values), heap, row);
  }
};

KERNEL(THREADS) measure_elements(Elements elements, u64* lengths) {
  const u32 row = u32(thread_in_grid());
  if (row >= elements.count) return;
  lengths[row] =
      elements.rows.has(row) ? u64(elements.header_bytes) + elements.value(row).length : 0;
}

// `starts` is the exclusive sum of what measure_elements wrote.
KERNEL(THREADS) write_elements(Elements elements, const u64* starts, u8* heap) {
  const u32 row = u32(thread_in_grid());
  if (row >= elements.count || !elements.rows.has(row)) return;
  const Text value = elements.value(row);
  const u32 length = elements.is_null(row) ? ~0u : value.length;
  u8* out = heap + starts[row];
  for (u32 i = 0; i < elements.header_bytes; i++) {
    *out++ = elements.separator ? elements.separator[i] : u8(length >> 8 * i);
  }
  for (u32 i = 0; i < value.length; i++) out[i] = value.bytes[i];
}

// A view of each range's elements, less the first `skipped` bytes. Sets `too_long` if one exceeds
// what Arrow can hold.
KERNEL(THREADS)
view_ranges(u32 count, const Range* ranges, const u64* starts, u32 skipped, const u8* heap,
            View* views, u32* too_long) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const u64 end = starts[ranges[i].end], begin = lesser(starts[ranges[i].begin] + skipped, end);
  if (end - begin > 0x7fffffff) atomicOr(too_long, 1u);

  View view{u32(end - begin)};
  u32 words[3] = {};
#pragma unroll
  for (u32 at = 0; at < View::INLINE_BYTES; at++) {
    if (at < view.length) words[at / 4] |= u32(heap[begin + at]) << 8 * (at % 4);
  }
  view = {view.length, words[0], words[1], words[2]};
  if (view.in_heap()) view.move_to(begin);
  views[i] = view;
}
