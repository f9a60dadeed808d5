// Sums of doubles whose bits do not depend on the order of the values, after Demmel and Nguyen.
//
// All doubles lie on one fixed-point scale, which is cut into bins of 64 bits. A sum keeps the
// highest bin in which any of its values has a bit, and the one below. Each holds the exact total
// of the values' bits in that bin, and nothing is carried between them. So a value loses only what
// lies over 64 bits below the largest value's first.
//
// src/operators/group_by/states.rs does the same on the host.
#pragma once

#include "platform.cuh"

// Bit 0 of bin 0 stands for 2^-BIN_BIAS. One bin then spans 2^-32 to 2^32, where most numbers lie.
constexpr u32 BIN_BIAS = 1120;
// A bin above all finite values. It counts +inf as `high`, -inf as `low`, and a NaN as both.
constexpr u32 INFINITE_BIN = 64;

struct Binned {
  u32 top;
  __int128 high, low;

  static DEVICE Binned of(u64 bits) {
    const u32 exponent = u32(bits >> 52) % 2048;
    const u64 fraction = bits % (1ull << 52);
    const bool is_negative = bits >> 63;
    if (exponent == 2047) return {INFINITE_BIN, fraction || !is_negative, fraction || is_negative};

    const u32 position = greater(exponent, 1u) + BIN_BIAS - 1075;
    const u128 aligned = u128(fraction | u64(exponent != 0) << 52) << position % 64;
    const __int128 sign = is_negative ? -1 : 1, upper = u64(aligned >> 64), lower = u64(aligned);
    if (upper == 0) return {position / 64, sign * lower, 0};
    return {position / 64 + 1, sign * upper, sign * lower};
  }

  DEVICE __int128 in_bin(u32 bin) const { return bin == top ? high : bin + 1 == top ? low : 0; }

  // The nearest double.
  DEVICE double rounded() const {
    if (top == INFINITE_BIN) {
      return high && low ? __builtin_nan("") : high ? __builtin_inf() : -__builtin_inf();
    }
    u128 upper = high + (low >> 64);
    u64 lower = u64(low);
    const bool is_negative = upper >> 127;
    if (is_negative) {
      lower = 0 - lower;
      upper = ~upper + (lower == 0);
    }
    // Of the bits beyond the first 64, it only matters whether any is set.
    i32 exponent = 64 * (i32(top) - 1) - i32(BIN_BIAS);
    for (; upper != 0; upper >>= 1, exponent++) lower = u64(upper) << 63 | lower >> 1 | (lower & 1);
    const double size = ldexp(double(lower), exponent);
    return is_negative ? -size : size;
  }
};
