// One value of an expression, and the arithmetic on it that Arrow does on the host. A function that
// returns false cannot vouch for its result, which is then in doubt.
#pragma once

#include "strings.cuh"

using i128 = __int128;

// How a value is stored. Each is held in an i128: a float as its bits, a span as its address and
// length, and an interval as a number that has its order.
enum class Form : u32 {
  Null,
  Bit,
  Signed,
  Unsigned,
  Float,
  DayTime,
  MonthDayNano,
  View,   // A span.
  Bytes,  // A span of `width` bytes.
  Wide,   // A span that holds a signed integer of 32 bytes.
  Span,   // A span as it is held, which passes from one kernel of an expression to the next.
};

struct Type {
  Form form;
  u32 width;
};

// A value is in doubt if computing it fails on the host, or gives bits that depend on the host.
enum class Certainty : u32 { Null, Valid, Doubt };

// The bits are zeros unless the value is valid.
struct Value {
  i128 bits = 0;
  Certainty state = Certainty::Null;

  static DEVICE Value of(i128 bits) { return {bits, Certainty::Valid}; }
  static DEVICE Value doubt() { return {0, Certainty::Doubt}; }
  DEVICE bool is_valid() const { return state == Certainty::Valid; }
  DEVICE bool is_in_doubt() const { return state == Certainty::Doubt; }
};

// The state of a result that needs the values of both operands.
DEVICE Certainty jointly(Certainty a, Certainty b) {
  return a == Certainty::Valid || b == Certainty::Doubt ? b : a;
}

// Floats have the first five operations, and integers of 32 bytes the first six.
enum class Arithmetic : u32 {
  Add,
  Subtract,
  Multiply,
  Divide,
  Remainder,
  DivideRounding,  // By a positive number, with halves away from zero.
  DivideDown,      // By a positive number.
  BitAnd,
  BitOr,
  BitXor,
  ShiftLeft,  // A shift's distance wraps at the type's width.
  ShiftRight,
};

enum class FloatFunction : u32 { Floor, Ceiling, Truncate, Round, SquareRoot };

// A comparison is the set of orders for which it holds, and may tell -0 from +0.
enum class Outcomes : u32 { Less = 1, Equal, AtMost, Greater, Unequal, AtLeast };
constexpr u32 SIGNED_ZEROS = 8;

template <class To, class From>
DEVICE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

DEVICE i128 span_of(Text text) { return i128(text.length) << 64 | same_bits<u64>(text.bytes); }
DEVICE Text text_of(i128 span) { return {same_bits<const u8*>(u64(span)), u32(span >> 64)}; }

// Integers.

// The range of no integer type or decimal of up to 16 bytes holds this number.
constexpr i128 BEYOND_RANGES = i128(~u128(0) >> 1);

DEVICE u128 magnitude(i128 number) { return number < 0 ? -u128(number) : u128(number); }

DEVICE u32 bit_length(u128 number) {
  u32 length = 0;
  for (; number >> 32 != 0; number >>= 32) length += 32;
  return length + 32 - __clz(u32(number));
}

// The low bytes of `number`, as `type` reads them.
DEVICE i128 wrapped(i128 number, Type type) {
  if (type.width == 16) return number;
  const u32 spare = 128 - 8 * type.width;
  const u128 top = u128(number) << spare;
  return type.form == Form::Signed ? i128(top) >> spare : i128(top >> spare);
}

// Rounds toward zero. Most decimals fit 64 bits, whose division is several times as fast.
__device__ __noinline__ inline i128 quotient(i128 a, i128 b) {
  const u128 above = magnitude(a), below = magnitude(b);
  const u128 whole = (above | below) >> 64 == 0 ? u64(above) / u64(below) : above / below;
  return i128((a < 0) != (b < 0) ? -whole : whole);
}

DEVICE bool divide_integer(Arithmetic operation, Type type, i128& a, i128 b) {
  if (b == 0 || magnitude(a) >> 127 != 0) return false;
  const i128 whole = quotient(a, b), rest = a - whole * b;
  const int away = rest < 0 ? -1 : 1;
  a = operation == Arithmetic::Divide       ? whole
      : operation == Arithmetic::Remainder  ? rest
      : operation == Arithmetic::DivideDown ? whole - (rest < 0)
                                            : whole + (2 * magnitude(rest) < u128(b) ? 0 : away);
  return wrapped(whole, type) == whole;
}

// Replaces `a` by the result, which must fit `type` unless it `wraps`. A division never wraps.
DEVICE bool compute_integer(Arithmetic operation, Type type, bool wraps, i128& a, i128 b) {
  const i128 left = a;
  bool is_exact = true;
  switch (operation) {
    case Arithmetic::Add:
      a = i128(u128(left) + u128(b));
      is_exact = ((left ^ a) & (b ^ a)) >= 0;
      break;
    case Arithmetic::Subtract:
      a = i128(u128(left) - u128(b));
      is_exact = ((left ^ b) & (left ^ a)) >= 0;
      break;
    case Arithmetic::Multiply:
      a = i128(u128(left) * u128(b));
      is_exact = bit_length(magnitude(left)) + bit_length(magnitude(b)) < 128;
      break;
    case Arithmetic::BitAnd:
      a &= b;
      break;
    case Arithmetic::BitOr:
      a |= b;
      break;
    case Arithmetic::BitXor:
      a ^= b;
      break;
    case Arithmetic::ShiftLeft:
      a = i128(u128(a) << (u32(b) & (8 * type.width - 1)));
      break;
    case Arithmetic::ShiftRight:
      a >>= u32(b) & (8 * type.width - 1);
      break;
    default:
      return divide_integer(operation, type, a, b);
  }
  const i128 whole = a;
  a = wrapped(whole, type);
  is_exact &= a == whole;
  return wraps || is_exact;
}

// Floats of 4 or 8 bytes. A NaN's sign and payload decide where it sorts, and a GPU does not keep
// them as a CPU does, so they are moved by hand.

constexpr u64 QUIET_NAN = 0x7ff8ull << 48;

DEVICE double widened(i128 bits, u32 width) {
  if (width == 8) return same_bits<double>(u64(bits));
  const float number = same_bits<float>(u32(bits));
  if (number == number) return number;
  return same_bits<double>(u64(bits) >> 31 << 63 | QUIET_NAN | u64(bits) << 29);
}

DEVICE i128 narrowed(double number, u32 width) {
  const u64 bits = same_bits<u64>(number);
  if (width == 8) return bits;
  if (number == number) return same_bits<u32>(float(number));
  return u32(bits >> 63 << 31) | 0x7fc00000 | u32(bits >> 29) % (1 << 23);
}

// Replaces `a` by the result. A double has over twice the digits of a float, so rounding twice is
// rounding once. `new_nan` is what the host makes of 0 / 0.
DEVICE bool compute_float(Arithmetic operation, u32 width, double new_nan, i128& a, i128 b) {
  const double x = widened(a, width), y = widened(b, width);
  double result = operation == Arithmetic::Add        ? x + y
                  : operation == Arithmetic::Subtract ? x - y
                  : operation == Arithmetic::Multiply ? x * y
                  : operation == Arithmetic::Divide   ? x / y
                                                      : fmod(x, y);
  if (result != result) {
    // These depend on the host's library, and on the order in which its compiler put the operands.
    if (operation == Arithmetic::Remainder || (x != x && y != y && a != b)) return false;
    result = same_bits<double>(same_bits<u64>(x != x ? x : y != y ? y : new_nan) | QUIET_NAN);
  }
  a = narrowed(result, width);
  return true;
}

// Replaces `a` by the result. Whether a signaling NaN becomes quiet depends on the host's library.
DEVICE bool compute_function(FloatFunction function, u32 width, i128& a) {
  const double x = widened(a, width);
  if (x != x) return (u64(a) >> (width == 8 ? 51 : 22) & 1) != 0;
  if (function == FloatFunction::SquareRoot && x < 0) return false;
  const double result = function == FloatFunction::Floor      ? floor(x)
                        : function == FloatFunction::Ceiling  ? ceil(x)
                        : function == FloatFunction::Truncate ? trunc(x)
                        : function == FloatFunction::Round    ? round(x)
                                                              : sqrt(x);
  a = narrowed(result, width);
  return true;
}

// The nearest float. Of the bits beyond the first 64, it only matters whether any is set.
DEVICE i128 nearest_float(i128 integer, u32 width) {
  const u128 size = magnitude(integer);
  const u32 dropped = bit_length(size >> 64);
  const u64 leading = u64(size >> dropped) | (size >> dropped << dropped != size);
  const double nearest = ldexp(width == 8 ? double(leading) : double(float(leading)), dropped);
  return narrowed(integer < 0 ? -nearest : nearest, width);
}

// Rounds toward zero. A NaN, or a number that is too large, gives BEYOND_RANGES.
DEVICE i128 truncated(double number) {
  const double size = fabs(number);
  if (!(size < 0x1p127)) return BEYOND_RANGES;
  const u64 high = u64(size * 0x1p-64);
  const i128 whole = i128(high) << 64 | u64(size - ldexp(double(high), 64));
  return number < 0 ? -whole : whole;
}

// Integers of 32 bytes, each of which is a span of its low and then its high half.

DEVICE const i128* halves_of(i128 span) { return same_bits<const i128*>(u64(span)); }

// The same number, or BEYOND_RANGES if 16 bytes do not hold it.
DEVICE i128 narrow_integer(const i128* halves) {
  return halves[1] == halves[0] >> 127 ? halves[0] : BEYOND_RANGES;
}

// Arrow converts the leading 64 bits, and ignores the others.
DEVICE double leading_double(const i128* halves) {
  const i128 low = halves[0], high = halves[1], sign = high >> 127;
  const u32 length = high != sign ? 128 + bit_length(high ^ sign) : bit_length(low ^ sign);
  const u32 dropped = greater(length, 63u) - 63;
  const u128 leading = dropped >= 128 ? u128(high >> (dropped - 128))
                                      : u128(low) >> dropped | u128(high) << 1 << (127 - dropped);
  return ldexp(double(i64(leading)), dropped);
}

// Comparisons.

template <class T>
DEVICE int order_of(T a, T b) {
  return a == b ? 0 : a < b ? -1 : 1;
}

__device__ __noinline__ inline int order_of_texts(Text a, Text b) {
  for (u32 at = 0; at < lesser(a.length, b.length); at += 8) {
    if (const int order = order_of(leading_bytes(a, at), leading_bytes(b, at))) return order;
  }
  return order_of(a.length, b.length);
}

// Floats are in total order, except that -0 equals +0 unless there are `signed_zeros`.
DEVICE int compare(Type type, bool signed_zeros, i128 a, i128 b) {
  switch (type.form) {
    case Form::Float: {
      const u64 sign = 1ull << (8 * type.width - 1);
      auto rank = [&](u64 bits) {
        return bits & sign ? -i64(bits ^ sign) - signed_zeros : i64(bits);
      };
      return order_of(rank(u64(a)), rank(u64(b)));
    }
    case Form::View:
    case Form::Bytes:
      return order_of_texts(text_of(a), text_of(b));
    case Form::Wide: {
      const i128 *x = halves_of(a), *y = halves_of(b);
      return x[1] != y[1] ? order_of(x[1], y[1]) : order_of<u128>(x[0], y[0]);
    }
    default:
      return order_of(a, b);
  }
}
