// The encodings that hold values as they are: PLAIN and BYTE_STREAM_SPLIT.
#include "parse.cuh"
#include "values.cuh"

// Values of a fixed width, a tile for each block.
template <bool SELECTS>
DEVICE void read_plain_tile(const PageBatch& batch) {
  const Task task = batch.task();
  const ValueWriter<SELECTS> writer(batch, task.item);
  const Encoding encoding = writer.page.encoding;
  const Extent input = writer.page.value_extent();
  const u32 first = task.tile * VALUE_TILE, width = writer.page.stored_width;
  if (first >= writer.count) return;
  const u64 held = encoding == Encoding::PlainBits ? 8ull * input.size : input.size / width;
  if (held < writer.count) return writer.outcome.report(Fault::Values);

  const u32 count = lesser(writer.count - first, VALUE_TILE);
  if (encoding == Encoding::Plain) {
    return copy_wanted_values(writer, first, count, input.bytes, [&](u32 i) { return first + i; });
  }
  for (u32 value = first + threadIdx.x; value < first + count; value += THREADS) {
    if (encoding == Encoding::PlainBits) {
      writer.put(value, u8(input[value / 8] >> value % 8 & 1));
    } else {
      writer.put_fixed(value, {input.bytes + value, width, u32(held)});
    }
  }
}

KERNEL(THREADS) read_plain(PageBatch batch) { read_plain_tile<false>(batch); }
KERNEL(THREADS) read_plain_selected(PageBatch batch) { read_plain_tile<true>(batch); }

// Each string follows its length, of 4 bytes.
struct PlainStrings {
  struct Element {
    u32 end;
    bool is_whole;

    DEVICE u32 yield() const { return is_whole; }
  };

  Extent input;

  DEVICE u32 quick_size(u32, u32 length) const { return lesser(length, UNKNOWN_SIZE) + 4; }

  DEVICE Element element_at(u32 at, u32 length) const {
    const u64 end = u64(at) + 4 + length;
    return {u32(lesser<u64>(end, input.size)), end <= input.size};
  }
};

// A tile of the input for each block. The strings stay where they are.
template <bool SELECTS>
DEVICE void read_string_tile(const PageBatch& batch) {
  const Task task = batch.draw_task();
  ValueWriter<SELECTS> writer(batch, task.item);
  const Extent input = writer.page.value_extent();
  const auto sequence = batch.sequence(PlainStrings{input}, writer.count, writer.page.value_index);
  if (task.tile >= sequence.tiles()) return;

  const SequenceTile tile(sequence, task.tile);
  u32 value = tile.before;
  tile.for_my_elements([&](u32 at, PlainStrings::Element string) {
    if (string.is_whole && value < writer.count) {
      writer.put_sized(value++, {input.bytes + at + 4, string.end - at - 4});
    }
  });
  writer.finish_sized();
  const bool is_last = task.tile + 1 == sequence.tiles() && threadIdx.x + 1 == THREADS;
  if (is_last && tile.after < writer.count) writer.outcome.report(Fault::Values);
}

KERNEL(THREADS, PARSE_BLOCKS_PER_SM) read_strings(PageBatch batch) {
  read_string_tile<false>(batch);
}
KERNEL(THREADS, PARSE_BLOCKS_PER_SM) read_strings_selected(PageBatch batch) {
  read_string_tile<true>(batch);
}

// Turns booleans of a byte each into a bitmap.
KERNEL(THREADS) pack_booleans(const u8* bytes, u32 length, u32* bits) {
  const u64 i = thread_in_grid();
  const u32 word = __ballot_sync(ALL_LANES, i < length && bytes[i]);
  if (lane_id() == 0 && i < length) bits[i / 32] = word;
}
