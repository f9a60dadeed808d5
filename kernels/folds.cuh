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
