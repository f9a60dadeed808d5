// The associative operators that scans and range queries are generic over. Each has a State, an
// identity, and a call that combines an earlier state with a later one.
#pragma once

#include "entry.cuh"

template <class T>
struct Sum {
  using State = T;
  static DEVICE State identity() { return {}; }
  DEVICE State operator()(State a, State b) const { return a + b; }
};

// A wrapping integer of 128, 256 or 384 bits.
template <u32 WORDS>
struct alignas(16) Wide {
  u64 words[WORDS];

  DEVICE Wide operator+(const Wide& other) const {
    Wide sum;
    u128 carry = 0;
#pragma unroll
    for (u32 i = 0; i < WORDS; i++) {
      carry += u128(words[i]) + other.words[i];
      sum.words[i] = u64(carry);
      carry >>= 64;
    }
    return sum;
  }
};

struct BitAnd {
  using State = u64;
  static DEVICE State identity() { return ~0ull; }
  DEVICE State operator()(State a, State b) const { return a & b; }
};

struct BitOr : Sum<u64> {
  DEVICE State operator()(State a, State b) const { return a | b; }
};

struct BitXor : Sum<u64> {
  DEVICE State operator()(State a, State b) const { return a ^ b; }
};

// What a variance needs, merged as Chan, Golub and LeVeque do: no large sums cancel.
struct Moments {
  double count, mean, squared_deviations;

  DEVICE Moments operator+(const Moments& other) const {
    if (count == 0) return other;
    if (other.count == 0) return *this;
    const double both = count + other.count, gap = other.mean - mean, share = other.count / both;
    return {both, mean + gap * share,
            squared_deviations + other.squared_deviations + gap * gap * count * share};
  }
};

// What a covariance or a regression needs: the means of pairs, and the sums of the products of
// their deviations. `src/corrections/aggregates/comoments.rs` does the same on the CPU.
struct Comoments {
  double count, x, y, xx, yy, xy;

  DEVICE Comoments operator+(const Comoments& other) const {
    if (count == 0) return other;
    if (other.count == 0) return *this;
    const double both = count + other.count, share = other.count / both, weight = count * share;
    const double dx = other.x - x, dy = other.y - y;
    return {both,
            mean_between(x, other.x, share),
            mean_between(y, other.y, share),
            xx + other.xx + dx * dx * weight,
            yy + other.yy + dy * dy * weight,
            xy + other.xy + dx * dy * weight};
  }

  // Equal means stay exactly as they are, and an infinite one stays infinite in either order.
  static DEVICE double mean_between(double a, double b, double share) {
    const double gap = b - a;
    return gap - gap == 0 ? a + gap * share : a * (1 - share) + b * share;
  }
};

// The row that sorts first by a key. Gathering it gives the minimum or maximum of any type.
struct FirstByKey {
  using State = u32;
  static DEVICE State identity() { return NO_ROW; }

  ByKey key;

  DEVICE State operator()(State a, State b) const {
    if (a == NO_ROW || b == NO_ROW) return lesser(a, b);
    return compare_rows(key.rest, u32(key.limbs), a, b) <= 0 ? a : b;
  }
};
