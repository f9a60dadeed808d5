// What Parquet keeps in runs: the levels that tell values from nulls, dictionary indices, booleans.
#include "parse.cuh"
#include "runs.cuh"
#include "values.cuh"

DEVICE Sequence<Rle> levels_of(const PageBatch& batch, const Page& page) {
  return batch.sequence(Rle{page.level_extent(), 1}, page.rows, page.level_index);
}

// Most pages of nullable columns have no nulls, and say so in one run.
DEVICE bool has_no_nulls(const Page& page) {
  const Extent input = page.level_extent();
  if (page.levels == Levels::Bits || input.size == 0) return false;
  const Rle::Element run = Rle{input, 1}.element_at(0, input.word_at(0));
  return !run.is_packed && run.count >= page.rows && input[run.numbers] == 1;
}

KERNEL(THREADS, PARSE_BLOCKS_PER_SM) index_levels(PageBatch batch) {
  const Task task = batch.draw_task();
  const Page& page = batch.pages[task.item];
  if (!has_no_nulls(page)) index_sequence<VALUE_TILE>(levels_of(batch, page), task.tile);
}

// `word` holds the 32 rows from `row` on.
DEVICE void mark_valid(const Page& page, u32 row, u32 word) {
  const u64 shifted = u64(word) << (page.first_row + row) % 32;
  u32* to = in_global(page.validity) + (page.first_row + row) / 32;
  if (u32(shifted) != 0) atomicOr(to, u32(shifted));
  if (shifted >> 32 != 0) atomicOr(to + 1, u32(shifted >> 32));
}

template <bool SELECTS>
DEVICE void clear_row(const Page& page, u32 row) {
  if (SELECTS && page.selection.bits) {
    if (!page.selection.has(page.first_row + row)) return;
    row = page.selection.before(page.first_row + row);
  }
  const u32 width = page.width;
  with_unit(width & -width, [&](auto zero) {
    auto* to = reinterpret_cast<decltype(zero)*>(in_global(page.out) + u64(row) * width);
    for (u32 i = 0; i < width / sizeof zero; i++) to[i] = zero;
  });
}

// A tile of rows for each block: sets their validity, lists those with a value, clears the others,
// and counts the page's values. The validity has a bit for every row, selected or not.
template <bool SELECTS>
DEVICE void read_level_tile(const PageBatch& batch) {
  __shared__ u32 warp_totals[THREADS / WARP], before_tile;
  const Task task = batch.draw_task();
  const Page& page = batch.pages[task.item];
  Outcome& outcome = batch.outcomes[task.item];
  const RunTile tile(task.tile, page.rows);
  if (has_no_nulls(page)) {
    for (u32 row = threadIdx.x * 32; row < tile.length; row += THREADS * 32) {
      mark_valid(page, tile.start + row, ~0u >> (32 - lesser(tile.length - row, 32u)));
    }
    if (task.tile == 0 && threadIdx.x == 0) outcome.values = page.rows;
    return;
  }

  const Sequence<Rle> levels = levels_of(batch, page);
  if (page.levels != Levels::Bits) {
    if (levels.yield() < page.rows) return outcome.report(Fault::Levels);
    tile.unpack(levels);
  }
  auto valid_from = [&](u32 row) {
    const u32 place = row + lane_id(), at = tile.start + place;
    const bool is_valid = place < tile.length &&
                          (page.levels == Levels::Bits ? levels.format.input[at / 8] >> at % 8 & 1
                                                       : tile.number(place));
    return __ballot_sync(ALL_LANES, is_valid);
  };

  u32 in_span = 0;
  for (u32 row = tile.span_start(); row < tile.span_end(); row += WARP)
    in_span += __popc(valid_from(row));
  const BlockSum<u32> values = block_sum(lane_id() == WARP - 1 ? in_span : 0, warp_totals);
  if (threadIdx.x == 0) {
    const LookBack look_back{&levels.outputs[task.tile].status, sizeof(OutputLink) / 4};
    if (task.tile > 0) look_back.publish_own(values.total);
    before_tile = task.tile > 0 ? look_back.sum_earlier() : 0;
    look_back.publish_through(before_tile + values.total);
    if (tile.start + tile.length == page.rows) outcome.values = before_tile + values.total;
  }
  __syncthreads();  // Everyone reads the count of the earlier tiles.

  u32* listed = batch.lists + page.row_list + before_tile + values.before;
  for (u32 row = tile.span_start(); row < tile.span_end(); row += WARP) {
    const u32 valid = valid_from(row), mine = tile.start + row + lane_id();
    if (lane_id() == 0) mark_valid(page, mine, valid);
    if (valid >> lane_id() & 1) {
      listed[__popc(valid & lanes_below())] = mine;
    } else if (mine < page.rows) {
      clear_row<SELECTS>(page, mine);
    }
    listed += __popc(valid);
  }
}

KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) read_levels(PageBatch batch) {
  read_level_tile<false>(batch);
}
KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) read_levels_selected(PageBatch batch) {
  read_level_tile<true>(batch);
}

// Indices follow a byte that holds their width, and booleans their length.
template <class Writer>
DEVICE Sequence<Rle> runs_of(const PageBatch& batch, const Writer& writer) {
  const Extent input = writer.page.value_extent();
  Rle runs{input.from(input.size), 0};
  if (writer.page.encoding == Encoding::BitRuns) {
    runs = {input.prefixed(), 1};
  } else if (input.size > 0 && input[0] <= 32) {
    runs = {input.from(1), input[0]};
  }
  return batch.sequence(runs, writer.count, writer.page.value_index);
}

KERNEL(THREADS, PARSE_BLOCKS_PER_SM) index_runs(PageBatch batch) {
  const Task task = batch.draw_task();
  index_sequence<VALUE_TILE>(runs_of(batch, ValueWriter<false>(batch, task.item)), task.tile);
}

// Unpacks the task's tile of numbers, and calls `write(tile)` unless the page has too few.
template <class Writer, class Write>
DEVICE void with_run_tile(const PageBatch& batch, Task task, const Writer& writer, Write write) {
  if (task.tile * VALUE_TILE >= writer.count) return;
  const Sequence<Rle> runs = runs_of(batch, writer);
  if (runs.yield() < writer.count) return writer.outcome.report(Fault::Values);
  const RunTile tile(task.tile, writer.count);
  tile.unpack(runs);
  write(tile);
}

// Calls `write(entry_of)`, which gives the dictionary's entry for each place in the tile, and
// reports any index that it has found out of range.
template <class Writer, class Write>
DEVICE void with_entries(const Writer& writer, const RunTile& tile, Write write) {
  const u32 entries = writer.page.dictionary_length;
  if (entries == 0) return writer.outcome.report(Fault::Index);
  u32 highest = 0;
  write([&](u32 i) {
    highest = greater(highest, tile.number(i));
    return lesser(tile.number(i), entries - 1);
  });
  if (highest >= entries) writer.outcome.report(Fault::Index);
}

// A tile of values for each block.
template <bool SELECTS>
DEVICE void read_run_tile(const PageBatch& batch) {
  const Task task = batch.task();
  const ValueWriter<SELECTS> writer(batch, task.item);
  with_run_tile(batch, task, writer, [&](const RunTile& tile) {
    if (writer.page.encoding == Encoding::BitRuns) {
      for (u32 i = threadIdx.x; i < tile.length; i += THREADS) {
        writer.put(tile.start + i, u8(tile.number(i)));
      }
      return;
    }
    with_entries(writer, tile, [&](auto entry_of) {
      copy_wanted_values(writer, tile.start, tile.length, writer.page.dictionary, entry_of);
      // The indices of the dropped rows are checked too.
      for (u32 i = threadIdx.x; SELECTS && i < tile.length; i += THREADS) entry_of(i);
    });
  });
}

KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) read_runs(PageBatch batch) { read_run_tile<false>(batch); }
KERNEL(THREADS, SELECTED_BLOCKS_PER_SM) read_runs_selected(PageBatch batch) {
  read_run_tile<true>(batch);
}

// As `read_runs`, for pages of `Codes`.
KERNEL(THREADS, EXPAND_BLOCKS_PER_SM) read_codes(PageBatch batch) {
  const Task task = batch.task();
  const ValueWriter<false> writer(batch, task.item);
  const u32 first_code = writer.page.first_code;
  with_run_tile(batch, task, writer, [&](const RunTile& tile) {
    with_entries(writer, tile, [&](auto entry_of) {
      for (u32 i = threadIdx.x; i < tile.length; i += THREADS) {
        writer.put(tile.start + i, first_code + entry_of(i));
      }
    });
  });
}
