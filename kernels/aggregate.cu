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

KERNEL(THREADS)
lift_comoments(u32 count, const double* ys, const double* xs, Marks rows, Comoments* states) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const double x = xs[i], y = ys[i], dx = x - x, dy = y - y;
  states[i] = rows.has(u32(i)) ? Comoments{1, x, y, dx, dy, dx + dy} : Comoments{};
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

enum class Bivariate : u32 {
  Correlation,
  SampleCovariance,
  PopulationCovariance,
  Slope,
  Intercept,
  RSquared,
  MeanX,
  MeanY,
  SumXX,
  SumYY,
  SumXY,
};

struct Statistic {
  double value;
  bool is_defined = true;
};

// Rounding can carry a correlation past its bounds. A NaN stays one.
DEVICE double within_one(double value) { return value > 1 ? 1 : value < -1 ? -1 : value; }

DEVICE Statistic statistic_of(const Comoments& pairs, Bivariate function) {
  const auto [count, x, y, xx, yy, xy] = pairs;
  const Statistic slope{xy / xx, count > 1 && xx != 0};
  switch (function) {
    case Bivariate::Correlation:  // A NaN in only one of the two arguments gives a null.
      return {within_one(xy / sqrt(xx) / sqrt(yy)), xx != 0 && yy != 0 && (xx != xx) == (yy != yy)};
    case Bivariate::SampleCovariance:
      return {xy / (count - 1), count > 1};
    case Bivariate::PopulationCovariance:
      return {xy / count};
    case Bivariate::Slope:
      return slope;
    case Bivariate::Intercept:
      return {y - slope.value * x, slope.is_defined};
    case Bivariate::RSquared:
      return {within_one(slope.value * xy / yy), slope.is_defined && yy != 0};
    case Bivariate::MeanX:
      return {x};
    case Bivariate::MeanY:
      return {y};
    case Bivariate::SumXX:
      return {xx};
    case Bivariate::SumYY:
      return {yy};
    default:
      return {xy};
  }
}

// `defined` gets 0 for a null result, and 1 for any other.
KERNEL(THREADS)
bivariates(u32 count, const Comoments* states, Bivariate function, double* out, u64* defined) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const Statistic statistic = statistic_of(states[i], function);
  out[i] = statistic.value;
  defined[i] = states[i].count > 0 && statistic.is_defined;
}
