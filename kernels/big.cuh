// A signed integer with room for any sum of decimals times a small factor.
#pragma once

#include "platform.cuh"

struct Big {
  static constexpr u32 DIGITS = 12;
  u32 digits[DIGITS];  // Two's complement, lowest first.

  // Entry `i` of integers of `width` bytes. Those of 4 bytes or more are extended by their sign.
  static DEVICE Big load(const void* integers, u64 i, u32 width) {
    const u8* from = static_cast<const u8*>(integers) + i * width;
    if (width < 4) return {{width == 1 ? u32(*from) : u32(*reinterpret_cast<const u16*>(from))}};
    Big big;
    u32 sign = 0;
#pragma unroll
    for (u32 d = 0; d < DIGITS; d++) {
      big.digits[d] = d < width / 4 ? reinterpret_cast<const u32*>(from)[d] : sign;
      sign = 0 - (big.digits[d] >> 31);
    }
    return big;
  }

  DEVICE void store(void* integers, u64 i, u32 width) const {
    u8* to = static_cast<u8*>(integers) + i * width;
    if (width == 1) *to = u8(digits[0]);
    if (width == 2) *reinterpret_cast<u16*>(to) = u16(digits[0]);
#pragma unroll
    for (u32 d = 0; d < DIGITS; d++) {
      if (d < width / 4) reinterpret_cast<u32*>(to)[d] = digits[d];
    }
  }

  DEVICE bool is_negative() const { return digits[DIGITS - 1] >> 31; }

  // `*this * factor + addend`.
  DEVICE Big times_plus(u32 factor, const Big& addend) const {
    Big result;
    u64 carry = 0;
#pragma unroll
    for (u32 d = 0; d < DIGITS; d++) {
      carry += u64(digits[d]) * factor + addend.digits[d];
      result.digits[d] = u32(carry);
      carry >>= 32;
    }
    return result;
  }

  DEVICE Big negated_if(bool negate) const {
    if (!negate) return *this;
    Big inverted;
#pragma unroll
    for (u32 d = 0; d < DIGITS; d++) inverted.digits[d] = ~digits[d];
    return inverted.times_plus(1, {{1}});
  }

  // Rounds toward zero.
  DEVICE Big divided_by(u64 divisor) const {
    return divisor >> 32 == 0 ? divided_in<u64>(divisor) : divided_in<u128>(divisor);
  }

  // A `Part` holds the divisor and one more digit.
  template <class Part>
  DEVICE Big divided_in(u64 divisor) const {
    Big quotient = negated_if(is_negative());
    Part remainder = 0;
#pragma unroll
    for (u32 d = DIGITS; d-- > 0;) {
      const Part part = remainder << 32 | quotient.digits[d];
      quotient.digits[d] = u32(part / divisor);
      remainder = part % divisor;
    }
    return quotient.negated_if(is_negative());
  }

  DEVICE bool operator<(const Big& other) const {
    return times_plus(1, other.negated_if(true)).is_negative();
  }
};
