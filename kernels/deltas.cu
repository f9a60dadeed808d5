// The three DELTA encodings, a page for each block.
#include "deltas.cuh"
#include "values.cuh"

template <class LengthOf>
DEVICE u64 sum_lengths(u32 count, LengthOf length_of) {
  __shared__ u64 warp_totals[DELTA_THREADS / WARP];
  u64 mine = 0;
  for (u32 i = threadIdx.x; i < count; i += DELTA_THREADS) mine += length_of(i);
  return block_sum(mine, warp_totals).total;
}

// Calls `visit(i, sum of the lengths before i)` for each `i` below `count`, a round of
// DELTA_THREADS at a time; in the last, threads that have none get an `i` beyond. Returns the sum
// of all.
template <class LengthOf, class Visit>
DEVICE u64 for_lengths(u32 count, LengthOf length_of, Visit visit) {
  __shared__ u64 warp_totals[DELTA_THREADS / WARP];
  u64 total = 0;
  for (u32 first = 0; first < count; first += DELTA_THREADS) {
    const u32 i = first + threadIdx.x;
    const BlockSum<u64> sum = block_sum<u64>(i < count ? length_of(i) : 0, warp_totals);
    visit(i, total + sum.before);
    total += sum.total;
    __syncthreads();  // The next round reuses the totals.
  }
  return total;
}

DEVICE bool read_lengths(Extent& input, u32 count, u32* lengths) {
  return read_deltas(input, count, 32, [&](u32 i, u64 length) { lengths[i] = u32(length); });
}

// DELTA_LENGTH_BYTE_ARRAY: the lengths, then all the bytes.
template <class Writer>
DEVICE bool read_delta_lengths(Writer& writer, Extent input, u32* lengths) {
  if (!read_lengths(input, writer.count, lengths)) return false;
  auto put = [&](u32 i, u64 at) {
    if (i < writer.count && at + lengths[i] <= input.size) {
      writer.put_sized(i, {input.bytes + at, lengths[i]});
    }
    writer.finish_sized();
  };
  return for_lengths(writer.count, [&](u32 i) { return lengths[i]; }, put) <= input.size;
}

// A round of strings, each of which is a prefix of the one before and a suffix of its own.
struct StringRound {
  u32 prefixes[DELTA_THREADS];
  const u8* suffixes[DELTA_THREADS];
  const u8* earlier;  // The string before the round.

  // Goes back through the round, and takes each byte from the last string that wrote it.
  DEVICE void rebuild(u8* to, u32 length) const {
    for (i32 string = threadIdx.x; length > 0; string--) {
      const u32 prefix = string < 0 ? 0 : prefixes[string];
      if (prefix >= length) continue;
      const u8* suffix = string < 0 ? earlier : suffixes[string];
      for (u32 at = prefix; at < length; at += 8) {
        const u64 word = load_bytes<u64>(suffix + (at - prefix), length - at);
#pragma unroll
        for (u32 i = 0; i < 8; i++) {
          if (at + i < length) in_global(to)[at + i] = u8(word >> 8 * i);
        }
      }
      length = prefix;
    }
  }
};

// DELTA_BYTE_ARRAY: the lengths of the prefixes, then the suffixes as above. If the page has too
// little room for the whole strings, this only measures them.
template <class Writer>
DEVICE bool read_delta_strings(Writer& writer, Extent input, u32* prefixes) {
  __shared__ StringRound round;
  __shared__ u64 warp_totals[DELTA_THREADS / WARP];
  const u32 count = writer.count;
  u32* suffixes = prefixes + count;
  if (!read_lengths(input, count, prefixes) || !read_lengths(input, count, suffixes)) return false;

  auto length_of = [&](u32 i) { return u64(prefixes[i]) + suffixes[i]; };
  auto suffix_of = [&](u32 i) {
    return prefixes[i] <= (i == 0 ? 0 : length_of(i - 1)) ? suffixes[i] : ~0u;
  };
  if (sum_lengths(count, suffix_of) > input.size) return false;
  const u64 size = sum_lengths(count, length_of);
  if (threadIdx.x == 0) writer.outcome.rebuilt_size = size;
  if (size > writer.page.rebuilt_size) return true;

  for_lengths(count, length_of, [&](u32 i, u64 at) {
    u8* to = writer.page.rebuilt + at;
    const BlockSum<u64> taken = block_sum<u64>(i < count ? suffixes[i] : 0, warp_totals);
    round.prefixes[threadIdx.x] = i < count ? prefixes[i] : 0;
    round.suffixes[threadIdx.x] = input.bytes + taken.before;
    if (threadIdx.x == 0 && i > 0) round.earlier = to - length_of(i - 1);
    input = input.from(u32(taken.total));
    __syncthreads();  // Each thread reads the round up to its own string.
    if (i < count) {
      round.rebuild(to, u32(length_of(i)));
      writer.put_sized(i, {to, u32(length_of(i))});
    }
    __syncwarp();  // Lanes check each other's long texts.
    writer.finish_sized();
  });
  return true;
}

template <bool SELECTS>
DEVICE void read_delta_page(const PageBatch& batch) {
  ValueWriter<SELECTS> writer(batch, batch.task().item);
  if (writer.count == 0) return;
  Extent input = writer.page.value_extent();
  u32* lengths = batch.lists + writer.page.lengths;

  bool is_sound;
  if (writer.page.encoding == Encoding::Deltas) {
    is_sound = read_deltas(input, writer.count, 8 * writer.page.stored_width,
                           [&](u32 i, u64 number) { writer.put_integer(i, number); });
  } else if (writer.page.encoding == Encoding::DeltaLengths) {
    is_sound = read_delta_lengths(writer, input, lengths);
  } else {
    is_sound = read_delta_strings(writer, input, lengths);
  }
  if (!is_sound) writer.outcome.report(Fault::Deltas);
}

KERNEL(DELTA_THREADS) read_delta_pages(PageBatch batch) { read_delta_page<false>(batch); }
KERNEL(DELTA_THREADS) read_delta_pages_selected(PageBatch batch) { read_delta_page<true>(batch); }
