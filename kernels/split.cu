// Splits strings at a delimiter, with a thread for each row: one pass counts the parts, and one
// writes their views. A long part stays where it lies in the heap.
#include "tuning.h"
#include "utf8.cuh"

struct Splitting {
  const View* views;
  const u8* heap;
  const u32* validity;  // Null if all rows are valid.
  const u8* delimiter;
  u32 delimiter_bytes;  // There is at least one.
  u32 rows;
};

// A null or an empty string has no parts. Matches do not overlap, and are found from the left.
template <class Visit>
DEVICE void for_each_part(const Splitting& input, u32 row, Visit visit) {
  if (input.validity && !bit_at(input.validity, row)) return;
  const Text text = text_at(input.views, input.heap, row);
  if (text.length == 0) return;
  const Text delimiter = {input.delimiter, input.delimiter_bytes};
  u32 done = 0;
  for (u32 at; (at = find_text(text, delimiter, done)) != NO_MATCH; done = at + delimiter.length) {
    visit(part_of(text, done, at));
  }
  visit(part_of(text, done, text.length));
}

// `counts` has one more entry than there are rows, for their exclusive sum to end with the total.
KERNEL(THREADS) count_parts(Splitting input, u64* counts) {
  const u64 row = thread_in_grid();
  u64 count = 0;
  if (row < input.rows) for_each_part(input, u32(row), [&](Text) { count++; });
  if (row <= input.rows) counts[row] = count;
}

// Writes each part's view, and the row that it is from. `starts` is the exclusive sum of the
// counts.
KERNEL(THREADS) write_parts(Splitting input, const u64* starts, View* views, u32* rows) {
  const u64 row = thread_in_grid();
  if (row >= input.rows) return;
  u64 next = starts[row];
  for_each_part(input, u32(row), [&](Text part) {
    const u64 front = word_of(part, 0);
    View view = {part.length, u32(front), u32(front >> 32), u32(word_of(part, 8))};
    if (view.in_heap()) view.move_to(u64(part.bytes - input.heap));
    views[next] = view;
    rows[next++] = u32(row);
  });
}
