// The steps before and after a fold, and the aggregates that need none. Each kernel has a thread
// for each of `count` results. `rows` marks the rows that an aggregate takes into account.
#include "big.cuh"
#include "folds.cuh"
#include "marks.cuh"
#include "tuning.h"

// Widens or cuts integers. Unmarked ones become `absent` in each 32 bits.
KERNEL(THREADS)
resize_integers(u32 count, const void* from, u32 from_width, Marks rows, u32 absent, void* to,
                u32 to_width) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const Big value = rows.has(u32(i)) ? Big::load(from, i, from_width) : Big::load(&absent, 0, 4);
  value.store(to, i, to_width);
}

// Extends unsigned integers to 128 bits. Unmarked ones become zero.
KERNEL(THREADS) widen_unsigned(u32 count, const u64* values, Marks rows, Wide<2>* states) {
  const u64 i = thread_in_grid();
  if (i < count) states[i] = {{rows.has(u32(i)) ? values[i] : 0, 0}};
}

// A value deviates from itself by zero, unless it is infinite or NaN.
KERNEL(THREADS) lift_moments(u32 count, const double* values, Marks rows, Moments* states) {
  const u64 i = thread_in_grid();
  if (i < count)
    states[i] = rows.has(u32(i)) ? Moments{1, values[i], values[i] - values[i]} : Moments{};
}

// Writes each marked position as itself, and NO_ROW for the others.
KERNEL(THREADS) number_rows(u32 count, Marks rows, u32* numbers) {
  const u64 i = thread_in_grid();
  if (i < count) numbers[i] = rows.has(u32(i)) ? u32(i) : NO_ROW;
}

KERNEL(THREADS) replace_no_row(u32 count, u32* numbers, u32 substitute) {
  const u64 i = thread_in_grid();
  if (i < count && numbers[i] == NO_ROW) numbers[i] = substitute;
}

KERNEL(THREADS) count_in_ranges(u32 count, const Range* ranges, Marks rows, u64* counts) {
  const u64 i = thread_in_grid();
  if (i < count) counts[i] = rows.before(ranges[i].end) - rows.before(ranges[i].begin);
}

// Finds each range's `n`th marked row, counting from 1, or from its end if `n` is negative.
KERNEL(THREADS) find_nth(u32 count, const Range* ranges, Marks rows, i64 n, u32* found) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const i64 begin = rows.before(ranges[i].begin), end = rows.before(ranges[i].end);
  const i64 rank = n > 0 ? begin + n - 1 : end + n;
  found[i] = begin <= rank && rank < end ? rows.at(u32(rank)) : NO_ROW;
}

KERNEL(THREADS) float_means(u32 count, double* sums, const u64* counts) {
  const u64 i = thread_in_grid();
  if (i < count) sums[i] /= double(counts[i]);
}

struct IntegerSums {
  const void* sums;
  const u64* counts;  // Null unless the results are means.
  void* out;
  u32* overflowed;
  u32 sum_width, out_width;
  u32 factor;  // From the sums' scale to the means'.
  u32 unused;
  Big lowest, highest;
};

KERNEL(THREADS) finish_integer_sums(u32 count, IntegerSums sums) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  Big result = Big::load(sums.sums, i, sums.sum_width);
  if (sums.counts) {
    result = result.times_plus(sums.factor, {}).divided_by(greater(sums.counts[i], 1ull));
  }
  if (result < sums.lowest || sums.highest < result) atomicOr(sums.overflowed, 1u);
  result.store(sums.out, i, sums.out_width);
}

// `correction` is 1 for a sample and 0 for a population.
KERNEL(THREADS)
variances(u32 count, const Moments* moments, u32 correction, u32 take_root, double* out) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const double variance = moments[i].squared_deviations / (moments[i].count - correction);
  out[i] = take_root ? sqrt(variance) : variance;
}

// The marked values of each range ascend.
struct Quantiles {
  const Range* ranges;
  Marks rows;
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

KERNEL(THREADS) find_quantiles(u32 count, Quantiles quantiles) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const Marks& rows = quantiles.rows;
  const u32 first = rows.before(quantiles.ranges[i].begin);
  const u32 values = rows.before(quantiles.ranges[i].end) - first;
  if (values == 0) return Big{}.store(quantiles.out, i, quantiles.width);

  const double place = __dmul_rn(quantiles.fraction, values - 1);
  const u32 low = rows.at(first + u32(floor(place))), high = rows.at(first + u32(ceil(place)));
  const double weight = place - floor(place);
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
