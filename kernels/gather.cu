// Gathers rows straight into Arrow's layouts, so that a download is a finished batch. A row
// number of NO_ROW gives zeros, or an empty string.
#include "block_sum.cuh"
#include "entry.cuh"
#include "tuning.h"
#include "unit.cuh"

// The rows to gather, cut into batches. Bitmaps and string positions start afresh in each batch,
// so a block takes up to THREADS rows of one batch: a tile.
struct Batches {
  const u32* rows;
  u32 length;
  u32 batch_rows;

  DEVICE u32 tiles_per_batch() const { return divide_up(batch_rows, THREADS); }
  DEVICE u32 batch() const { return blockIdx.x / tiles_per_batch(); }
  DEVICE u32 in_batch() const { return blockIdx.x % tiles_per_batch() * THREADS + threadIdx.x; }
  DEVICE u32 index() const { return batch() * batch_rows + in_batch(); }
  DEVICE bool has_row() const { return in_batch() < batch_rows && index() < length; }
  DEVICE u32 row() const { return has_row() ? rows[index()] : NO_ROW; }
};

// Gathers values of `units` units each, a thread for each unit.
KERNEL(THREADS)
gather_values(const void* values, u32 unit_bytes, u32 units, const u32* rows, u32 length,
              void* out) {
  const u64 i = thread_in_grid();
  if (i >= u64(length) * units) return;
  const u32 row = rows[units == 1 ? i : i / units];
  const u64 from = units == 1 ? row : u64(row) * units + i % units;
  with_unit(unit_bytes, [&](auto unit) {
    using Unit = decltype(unit);
    static_cast<Unit*>(out)[i] = row == NO_ROW ? Unit{} : static_cast<const Unit*>(values)[from];
  });
}

// Gathers a bitmap. Each tile fills THREADS bits, with zeros where it has no row.
KERNEL(THREADS) gather_bits(const u32* bits, Batches batches, u32* out) {
  const u32 row = batches.row();
  const u32 word = __ballot_sync(ALL_LANES, row != NO_ROW && bit_at(bits, row));
  if (lane_id() == 0) out[thread_in_grid() / 32] = word;
}

struct Strings {
  const View* views;
  const u8* heap;
  u64 index_width;  // Of the output: 16 for views, 4 or 8 for offsets.

  DEVICE View view(u32 row) const { return row == NO_ROW ? View{} : views[row]; }
  DEVICE bool to_views() const { return index_width == sizeof(View); }
  DEVICE u32 output_bytes(const View& view) const {
    return to_views() && !view.in_heap() ? 0 : view.length;
  }
};

// Counts the bytes that each tile adds to the output's heap.
KERNEL(THREADS) measure_strings(Strings strings, Batches batches, u64* tile_bytes) {
  __shared__ u64 warp_totals[THREADS / WARP];
  const u64 mine = strings.output_bytes(strings.view(batches.row()));
  const u64 total = block_sum(mine, warp_totals).total;
  if (threadIdx.x == 0) tile_bytes[blockIdx.x] = total;
}

// Writes this thread's view, or the offset of its string's end. A batch has one more offset than
// rows.
DEVICE void write_index(const Strings& strings, const Batches& batches, View view, u64 position,
                        void* index) {
  if (strings.to_views()) {
    if (view.in_heap()) view.move_to(position);
    static_cast<View*>(index)[batches.index()] = view;
    return;
  }
  auto write_offsets = [&](auto* offsets) {
    offsets += batches.index() + batches.batch();
    if (batches.in_batch() == 0) offsets[0] = 0;
    offsets[1] = position + view.length;
  };
  if (strings.index_width == 4) {
    write_offsets(static_cast<u32*>(index));
  } else {
    write_offsets(static_cast<u64*>(index));
  }
}

// Gathers strings, compacted. `tile_starts` is the exclusive sum of what measure_strings wrote, and
// `heap` begins at its first entry. Threads take bytes, not strings, so any mix of lengths is
// balanced; the grid's second dimension shares out tiles that have very many.
KERNEL(THREADS)
gather_strings(Strings strings, Batches batches, const u64* tile_starts, void* index, u8* heap) {
  __shared__ u64 warp_totals[THREADS / WARP];
  __shared__ u64 start_of[THREADS];
  __shared__ const u8* bytes_of[THREADS];

  const u32 row = batches.row();
  const View view = strings.view(row);
  const BlockSum<u64> bytes = block_sum<u64>(strings.output_bytes(view), warp_totals);
  const u64 tile_start = tile_starts[blockIdx.x];
  start_of[threadIdx.x] = bytes.before;
  if (row != NO_ROW) bytes_of[threadIdx.x] = text_at(strings.views, strings.heap, row).bytes;
  if (batches.has_row()) {
    const u64 in_batch = tile_start - tile_starts[batches.batch() * batches.tiles_per_batch()];
    if (blockIdx.y == 0) write_index(strings, batches, view, in_batch + bytes.before, index);
  }
  __syncthreads();  // Each thread copies bytes of other threads' strings.

  u8* out = heap + (tile_start - tile_starts[0]);
  for (u64 at = blockIdx.y * THREADS + threadIdx.x; at < bytes.total; at += gridDim.y * THREADS) {
    u32 string = 0;
#pragma unroll
    for (u32 step = THREADS / 2; step > 0; step /= 2) {
      if (start_of[string + step] <= at) string += step;
    }
    out[at] = bytes_of[string][at - start_of[string]];
  }
}
