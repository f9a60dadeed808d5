// Encodes the pages of Parquet column chunks and finds their bounds, with a block for each page.
#include "encode_deltas.cuh"
#include "encode_runs.cuh"
#include "marks.cuh"
#include "physical.cuh"

enum class PageEncoding : u32 {
  Plain,
  PlainBits,
  BitRuns,
  Dictionary,
  Split,
  Deltas,
  DeltaLengths,
  DeltaStrings,
};

// A page of version 1 has the length of its definition levels before them, and one of version 2
// does not.
enum class LevelLayout : u32 { Absent, Prefixed, Bare };

// The rows and values of a page are ranges of those of its column chunk.
struct PageToEncode {
  PhysicalValues values;
  Marks valid;
  const u32* codes;  // Each value's place in the dictionary.
  u8* out;
  u32* scratch;  // A number for each value, for `DeltaStrings`.
  u32 first_row, rows;
  u32 first_value, count;
  PageEncoding encoding;
  LevelLayout levels;
  u32 code_bits;
  u32 has_bounds;
};

struct PageSummary {
  u32 level_bytes;
  u32 bytes;
  u32 bound_lengths[2];  // Of the whole lowest and highest value.
  u32 has_nan;
};

DEVICE void append_levels(PageBody& body, const PageToEncode& page) {
  const auto append = [&] {
    append_runs(body, page.rows, 1, [&](u32 i) { return page.valid.has(page.first_row + i); });
  };
  if (page.levels == LevelLayout::Prefixed) body.append_with_length(append);
  if (page.levels == LevelLayout::Bare) append();
}

template <class Get>
DEVICE void append_plain_bits(PageBody& body, u32 count, Get bit_of) {
  u8* const out = body.claim_for_block(divide_up(count, 8));
  for (u32 first = 8 * threadIdx.x; first < count; first += 8 * THREADS) {
    u32 byte = 0;
    for (u32 i = first; i < lesser(first + 8, count); i++) byte |= u32(bit_of(i)) << i % 8;
    out[first / 8] = u8(byte);
  }
}

// Appends the first bytes of all `values`, then the second bytes, and so on.
DEVICE void append_split(PageBody& body, Text values, u32 width) {
  u8* const out = body.claim_for_block(values.length);
  const u32 count = values.length / width;
  for (u32 at = threadIdx.x; at < values.length; at += THREADS) {
    out[at] = values.bytes[at % count * width + at / count];
  }
}

DEVICE void append_values(PageBody& body, const PageToEncode& page) {
  const u32 count = page.count, width = page.values.width;
  const auto text_of = [&](u32 i) { return page.values.bytes(page.first_value + i); };
  const auto number_of = [&](u32 i) { return page.values.number(page.first_value + i); };
  const Text fixed{page.values.data + u64(page.first_value) * width, count * width};
  switch (page.encoding) {
    case PageEncoding::Plain:
      if (width == 0) return body.append_texts(count, true, text_of);
      return copy_in_team(body.claim_for_block(fixed.length), fixed, threadIdx.x, THREADS);
    case PageEncoding::PlainBits:
      return append_plain_bits(body, count, number_of);
    case PageEncoding::BitRuns:
      return body.append_with_length([&] { append_runs(body, count, 1, number_of); });
    case PageEncoding::Dictionary:
      if (u8* bits = body.claim_for_block(1); threadIdx.x == 0) *bits = u8(page.code_bits);
      return append_runs(body, count, page.code_bits,
                         [&](u32 i) { return page.codes[page.first_value + i]; });
    case PageEncoding::Split:
      return append_split(body, fixed, width);
    case PageEncoding::Deltas:
      return append_deltas(body, count, 8 * width, number_of);
    case PageEncoding::DeltaLengths:
      return append_delta_lengths(body, count, text_of);
    case PageEncoding::DeltaStrings:
      return append_delta_strings(body, count, page.scratch, text_of);
  }
}

// Writes each page's levels and values, and their sizes. Its `out` has room for the most that its
// encoding can take, which is less than 2 GiB.
KERNEL(THREADS) encode_pages(const PageToEncode* pages, PageSummary* summaries) {
  const PageToEncode page = pages[blockIdx.x];
  PageBody body{page.out};
  append_levels(body, page);
  if (threadIdx.x == 0) summaries[blockIdx.x].level_bytes = body.size;
  append_values(body, page);
  if (threadIdx.x == 0) summaries[blockIdx.x].bytes = body.size;
}

// Finds the lowest value of each page if `blockIdx.y` is 0, and else the highest. It writes that
// value's length, and up to `kept` of its first bytes to `bounds`, which has so many for each. The
// `has_nan` of each summary is zero at launch.
KERNEL(THREADS)
find_page_bounds(const PageToEncode* pages, u32 kept, PageSummary* summaries, u8* bounds) {
  __shared__ u32 best_of[THREADS];
  const PageToEncode page = pages[blockIdx.x];
  if (!page.has_bounds || page.count == 0) return;
  const auto better = [&](u32 a, u32 b) {
    return (blockIdx.y == 0 ? page.values.is_less(b, a) : page.values.is_less(a, b)) ? b : a;
  };

  u32 best = page.first_value;
  bool has_nan = false;
  for (u32 i = page.first_value + threadIdx.x; i < page.first_value + page.count; i += THREADS) {
    best = better(best, i);
    has_nan |= page.values.is_nan(i);
  }
  if (has_nan) atomicOr(&summaries[blockIdx.x].has_nan, 1u);
  best_of[threadIdx.x] = best;
  for (u32 half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();  // The lower half reads what the upper half has found.
    if (threadIdx.x < half) best_of[threadIdx.x] = best = better(best, best_of[threadIdx.x + half]);
  }
  __syncthreads();  // All threads copy the first one's value.

  const Text bound = page.values.bytes(best_of[0]);
  u8* const out = bounds + (2 * u64(blockIdx.x) + blockIdx.y) * kept;
  copy_in_team(out, Text{bound.bytes, lesser(bound.length, kept)}, threadIdx.x, THREADS);
  if (threadIdx.x == 0) summaries[blockIdx.x].bound_lengths[blockIdx.y] = bound.length;
}
