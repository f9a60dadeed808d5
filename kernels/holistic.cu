// Quantiles, modes and DISTINCT: the aggregates that need their values sorted. Each kernel has a
// thread for each of `count` rows or results. `rows` marks the rows that an aggregate takes into
// account, and `heads` the first row of each segment.
#include "big.cuh"
#include "entry.cuh"
#include "tuning.h"
#include "wavelet.cuh"

// Writes a bitmap, with a bit for the end, of the first marked row of each run of values that are
// equal in `key`. Each segment is sorted by that key.
KERNEL(THREADS) mark_first_copies(u32 count, ByKey key, Marks rows, Marks heads, u32* firsts) {
  const u32 row = u32(thread_in_grid());
  bool is_first = row < count && rows.has(row);
  if (is_first && rows.before(row) > 0) {
    const u32 previous = rows.at(rows.before(row) - 1);
    is_first = heads.segment_of(previous) != heads.segment_of(row) ||
               compare_rows(key.rest, u32(key.limbs), previous, row) != 0;
  }
  const u32 bits = __ballot_sync(ALL_LANES, is_first);
  if (lane_id() == 0 && row <= count) firsts[row / 32] = bits;
}

// Scores each of the `runs` rows in `firsts`, such that a segment's mode has its highest score. The
// upper half counts the marked rows of the run, and the lower half breaks ties.
KERNEL(THREADS)
score_runs(u32 count, Marks rows, Marks firsts, u32 runs, u32 prefers_last, u64* scores) {
  const u32 row = u32(thread_in_grid());
  if (row >= count) return;
  u64 score = 0;
  if (firsts.has(row)) {
    const u32 next = firsts.before(row) + 1;
    const u32 copies = rows.before(next < runs ? firsts.at(next) : count) - rows.before(row);
    score = u64(copies) << 32 | (prefers_last ? row : ~row);
  }
  scores[row] = score;
}

KERNEL(THREADS) number_segments(u32 count, Marks heads, u32* numbers) {
  const u32 row = u32(thread_in_grid());
  if (row < count) numbers[row] = heads.segment_of(row);
}

// In the next two kernels, `sorted` lists the rows of each segment in the stable order of their
// values, with the marked ones first.

// Writes each row's place in its segment's order.
KERNEL(THREADS) find_places(u32 count, const u32* sorted, Marks heads, u32* places) {
  const u32 i = u32(thread_in_grid());
  if (i < count) places[sorted[i]] = i - heads.head_of(i);
}

// Links each marked row to the previous marked row of its segment that is equal in `key`, or with a
// `step` of 1 to the next. A link counts from 1 at the segment's head, and is 0 if there is no such
// row. The other rows get NO_ROW.
KERNEL(THREADS)
link_copies(u32 count, const u32* sorted, ByKey key, Marks rows, Marks heads, i64 step,
            u32* links) {
  const u32 i = u32(thread_in_grid());
  if (i >= count) return;
  const u32 row = sorted[i];
  u32 link = rows.has(row) ? 0 : NO_ROW;
  if (link == 0 && !heads.has(step < 0 ? i : i + 1)) {
    const u32 other = sorted[i + step];
    if (rows.has(other) && compare_rows(key.rest, u32(key.limbs), other, row) == 0) {
      link = other - heads.head_of(i) + 1;
    }
  }
  links[row] = link;
}

// A range has a distinct value for each row whose link to a previous copy leads out of the range.
KERNEL(THREADS)
count_distinct(u32 count, const Range* ranges, Marks heads, WaveletMatrix links, u64* counts) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const Range range = ranges[i];
  const bool is_empty = range.begin == range.end;  // It may then lie past the last row.
  counts[i] = is_empty ? 0 : links.count_below(range, range.begin - heads.head_of(range.begin) + 1);
}

// The marked rows of each range, in the order of their values.
struct RankedRanges {
  const Range* ranges;
  Marks rows, heads;
  const u32* sorted;     // Null if the marked values of each range ascend as they stand.
  WaveletMatrix places;  // Over what find_places wrote for `sorted`.

  DEVICE u32 count(Range range) const { return rows.before(range.end) - rows.before(range.begin); }

  DEVICE u32 at(Range range, u32 rank) const {
    if (!sorted) return rows.at(rows.before(range.begin) + rank);
    return sorted[heads.head_of(range.begin) + places.select(range, rank)];
  }
};

// Finds the first row of each range at which the share of its values so far reaches `fraction`. The
// steps are those of `discrete_rank` in src/device/kernels/holistic.rs.
KERNEL(THREADS)
find_discrete_quantiles(u32 count, RankedRanges ranked, double fraction, u32 descending,
                        u32* found) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const Range range = ranked.ranges[i];
  const u32 values = ranked.count(range);
  u32 row = NO_ROW;
  if (values > 0) {
    u32 taken = greater(u32(fraction * values), 1u);
    if (double(taken) / values < fraction) taken++;
    row = ranked.at(range, descending ? values - taken : taken - 1);
  }
  found[i] = row;
}

struct Quantiles {
  const void* values;
  void* out;
  double fraction;
  u32 width;
  u16 is_float;
  u16 is_median;  // The mean of the middle two, which rounds differently from interpolation.

  template <class Float>
  DEVICE void write_float(u64 i, u32 low_row, u32 high_row, double weight) const {
    const Float low = static_cast<const Float*>(values)[low_row];
    const Float high = static_cast<const Float*>(values)[high_row];
    static_cast<Float*>(out)[i] = low_row == high_row ? low : Float(between(low, high, weight));
  }

  // Nothing is fused into one rounding, so the bits are those of the CPU's quantiles
  // (src/corrections/aggregates/quantiles.rs).
  DEVICE double between(double low, double high, double weight) const {
    const double direct = is_median ? (low + high) / 2 : low + __dmul_rn(high - low, weight);
    if (direct - direct == 0) return direct;  // It is finite.
    const double weighted = __dmul_rn(low, 1 - weight) + __dmul_rn(high, weight);
    return weighted == weighted ? weighted : __builtin_nan("");
  }
};

KERNEL(THREADS) find_quantiles(u32 count, RankedRanges ranked, Quantiles quantiles) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const Range range = ranked.ranges[i];
  const u32 values = ranked.count(range);
  if (values == 0) return Big{}.store(quantiles.out, i, quantiles.width);

  const double place = __dmul_rn(quantiles.fraction, values - 1);
  const double weight = place - floor(place);
  const u32 low = ranked.at(range, u32(place));
  const u32 high = weight == 0 ? low : ranked.at(range, u32(place) + 1);
  if (!quantiles.is_float) {
    const Big sum = Big::load(quantiles.values, low, quantiles.width)
                        .times_plus(1, Big::load(quantiles.values, high, quantiles.width));
    sum.divided_by(2).store(quantiles.out, i, quantiles.width);
  } else if (quantiles.width == 4) {
    quantiles.write_float<float>(i, low, high, weight);
  } else {
    quantiles.write_float<double>(i, low, high, weight);
  }
}
