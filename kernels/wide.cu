// Checked arithmetic on integers of 32 bytes, which are the digits of the widest decimals.
#include "program.cuh"

// Two's complement.
struct Int256 {
  u128 low = 0, high = 0;

  DEVICE bool is_negative() const { return high >> 127; }
  DEVICE u32 length() const { return high != 0 ? 128 + bit_length(high) : bit_length(low); }
  DEVICE bool bit(u32 place) const { return (place < 128 ? low : high) >> place % 128 & 1; }
  DEVICE Int256 doubled(bool bit) const { return {low << 1 | bit, high << 1 | low >> 127}; }
  DEVICE Int256 negated_if(bool negate) const {
    return negate ? Int256{-low, ~high + (low == 0)} : *this;
  }
  DEVICE Int256 operator+(Int256 other) const {
    return {low + other.low, high + other.high + (low + other.low < low)};
  }
  // Compares without signs.
  DEVICE bool is_below(Int256 other) const {
    return high != other.high ? high < other.high : low < other.low;
  }
};

// The low 32 bytes of the product.
DEVICE Int256 multiply_wide(Int256 a, Int256 b) {
  const u128 a0 = u64(a.low), a1 = a.low >> 64, b0 = u64(b.low), b1 = b.low >> 64;
  auto in_middle = [](u128 part) { return Int256{part << 64, part >> 64}; };
  const Int256 outer = {a0 * b0, a1 * b1 + a.low * b.high + a.high * b.low};
  return outer + in_middle(a0 * b1) + in_middle(a1 * b0);
}

// Divides positive numbers, and leaves the remainder in `rest`.
DEVICE Int256 divide_wide(Int256 a, Int256 b, Int256& rest) {
  Int256 whole;
  if ((a.high | b.high) == 0 && (a.low | b.low) >> 127 == 0) {
    whole.low = quotient(a.low, b.low);
    rest = {a.low - whole.low * b.low};
    return whole;
  }
  rest = {};
  const Int256 minus_b = b.negated_if(true);
  for (u32 place = a.length(); place-- > 0;) {
    rest = rest.doubled(a.bit(place));
    const bool fits = !rest.is_below(b);
    if (fits) rest = rest + minus_b;
    whole = whole.doubled(fits);
  }
  return whole;
}

// Replaces `a` by the result. Returns false if that is in doubt.
DEVICE bool compute_wide(Arithmetic operation, Int256& a, Int256 b) {
  const bool is_negative = a.is_negative(), signs_differ = is_negative != b.is_negative();
  const Int256 x = a.negated_if(is_negative), y = b.negated_if(b.is_negative());
  if (x.is_negative() || y.is_negative()) return false;
  if (operation == Arithmetic::Add || operation == Arithmetic::Subtract) {
    const bool subtracts = operation == Arithmetic::Subtract;
    a = a + b.negated_if(subtracts);
    return signs_differ != subtracts || a.is_negative() == is_negative;
  }
  if (operation == Arithmetic::Multiply) {
    a = multiply_wide(a, b);
    return x.length() + y.length() < 256;
  }
  if (y.length() == 0) return false;
  Int256 rest, whole = divide_wide(x, y, rest);
  if (operation == Arithmetic::DivideRounding && !rest.doubled(false).is_below(y)) {
    whole = whole + Int256{1};
  }
  a = operation == Arithmetic::Remainder ? rest.negated_if(is_negative)
                                         : whole.negated_if(signs_differ);
  return true;
}

DEVICE Int256 wide_of(const Instruction& step, i128 bits) {
  if (step.from.form != Form::Wide) return {u128(bits), u128(bits >> 127)};
  return {u128(halves_of(bits)[0]), u128(halves_of(bits)[1])};
}

// The program's two instructions fetch the operands, which are integers of any width.
KERNEL(THREADS)
evaluate_wide(const __grid_constant__ Program program, Arithmetic operation, u32 rows,
              Results out) {
  const u64 row = thread_in_grid();
  Certainty state = Certainty::Null;
  if (row < rows) {
    const Instruction left = program.code[0], right = program.code[1];
    const Value a = fetch(program, left, u32(row)), b = fetch(program, right, u32(row));
    Int256 result;
    state = jointly(a.state, b.state);
    if (state == Certainty::Valid) {
      result = wide_of(left, a.bits);
      if (!compute_wide(operation, result, wide_of(right, b.bits))) state = Certainty::Doubt;
    }
    reinterpret_cast<Int256*>(out.values)[row] = result;
  }
  store_state(out, rows, state);
}
