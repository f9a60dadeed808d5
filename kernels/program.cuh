// What the kernels of an expression share: instructions, and the columns that they read and write.
#pragma once

#include "scalar.cuh"
#include "tuning.h"
#include "unit.cuh"

// An instruction replaces its operands on the stack by its result. Except as noted, the result is
// in doubt if any operand is, and otherwise null if any operand is.
enum class Opcode : u32 {
  Column,    // The argument is its place among the program's inputs.
  Constant,  // The argument is its place among the program's constants.
  Copy,      // The argument is the value's place on the stack.
  Doubt,

  // These are never null.
  IsNull,
  IsDistinct,

  // These follow three-valued logic, and ignore a second operand that the first makes needless.
  And,
  Or,

  // The third operand if the second is true, and else the first. The other one is ignored.
  Choose,

  // The argument of these is a comparison. Unless it holds, Require doubts its first operand and
  // NullUnless makes it null.
  Compare,
  Require,
  NullUnless,

  // The second operand is a span of sorted numbers of 16 bytes, or of ListedTexts and their bytes.
  IsAmongNumbers,
  IsAmongTexts,

  // The argument of these is an Arithmetic. An integer that does not fit is in doubt, or wraps.
  Checked,
  Wrapping,

  ToFloat,    // Gives the nearest float.
  ToInteger,  // Truncates a float, or narrows an integer of 32 bytes, to an integer of 16 bytes.
  Float,      // The argument is a FloatFunction.

  // Only `evaluate_functions` has these.
  Calendar,  // The argument is a CalendarFunction.
  Text,      // The argument is a TextFunction.
};

constexpr u32 NO_IMMEDIATE = 0xffffffff;

struct alignas(16) Instruction {
  Opcode opcode;
  u32 argument;
  u32 operands;
  // The place among the constants of the last operand's 16 bytes, if that is not on the stack.
  u32 immediate;
  Type from;  // Of the first operand, or of what is loaded.
  Type to;
};

struct Input {
  const u8* values;
  const u32* validity;  // Null if every row is valid.
  const u8* heap;
  const u32* doubts;  // Null if no row is in doubt.
};

struct Program {
  const Instruction* code;
  u64 length;
  const u8* constants;
  double new_nan;  // What the host makes of 0 / 0.
  Input inputs[EXPRESSION_COLUMNS];
};

// Any pointer but `values` may be null.
struct Results {
  u8* values;
  u32* validity;
  u32* doubts;
  u32* needs_host;  // A flag that is set if any row is in doubt.
};

DEVICE Value load(const Input& input, Type type, u32 row) {
  if (input.doubts && bit_at(input.doubts, row)) return Value::doubt();
  if (type.form == Form::Null || (input.validity && !bit_at(input.validity, row))) return {};
  const u8* place = input.values + u64(row) * type.width;
  const u32* parts = reinterpret_cast<const u32*>(place);
  switch (type.form) {
    case Form::Bit:
      return Value::of(bit_at(reinterpret_cast<const u32*>(input.values), row));
    case Form::DayTime:
      return Value::of(i64(u64(parts[0]) << 32 | (parts[1] ^ 1u << 31)));
    case Form::MonthDayNano: {
      const u64 months_and_days = u64(parts[0]) << 32 | (parts[1] ^ 1u << 31);
      const u64 nanoseconds = reinterpret_cast<const u64*>(place)[1] ^ 1ull << 63;
      return Value::of(i128(u128(months_and_days) << 64 | nanoseconds));
    }
    case Form::View:
      return Value::of(span_of(text_at(reinterpret_cast<const View*>(place), input.heap, 0)));
    case Form::Bytes:
    case Form::Wide:
      return Value::of(span_of({place, type.width}));
    default:
      i128 bits = 0;
      with_unit(type.width, [&](auto unit) {
        unit = *reinterpret_cast<const decltype(unit)*>(place);
        memcpy(&bits, &unit, sizeof unit);
      });
      return Value::of(wrapped(bits, type));
  }
}

// The value of a Column, Constant or Doubt instruction.
DEVICE Value fetch(const Program& program, const Instruction& step, u32 row) {
  if (step.opcode == Opcode::Doubt) return Value::doubt();
  const bool is_column = step.opcode == Opcode::Column;
  const Input input =
      is_column ? program.inputs[step.argument] : Input{program.constants + step.argument};
  return load(input, step.from, is_column ? row : 0);
}

// Writes this thread's bit of `bitmap`, unless that is null. Every lane of the warp calls this.
DEVICE void store_bit(u32* bitmap, u32 rows, bool bit) {
  if (!bitmap) return;
  const u32 word = __ballot_sync(ALL_LANES, bit);
  if (lane_id() == 0 && thread_in_grid() < rows) bitmap[thread_in_grid() / 32] = word;
}

// Every lane of the warp calls this.
DEVICE void store_state(const Results& out, u32 rows, Certainty state) {
  store_bit(out.validity, rows, state == Certainty::Valid);
  store_bit(out.doubts, rows, state == Certainty::Doubt);
  if (out.needs_host && state == Certainty::Doubt) atomicOr(out.needs_host, 1u);
}

// Undoes `load` for any form but a bit or a view. Beneath a null, it writes zeros.
DEVICE void store(u8* place, Type type, Value value) {
  auto swapped = [&](u64 word) {
    return value.is_valid() ? (word ^ 1u << 31) << 32 | word >> 32 : 0;
  };
  i128 bits = value.bits;
  if (type.form == Form::Wide) {
    for (u32 half = 0; half < 2; half++) {
      reinterpret_cast<i128*>(place)[half] = value.is_valid() ? halves_of(bits)[half] : 0;
    }
  } else if (type.form == Form::Bytes) {
    for (u32 i = 0; i < type.width; i++) place[i] = value.is_valid() ? text_of(bits).bytes[i] : 0;
  } else {
    if (type.form == Form::DayTime) bits = swapped(u64(bits));
    if (type.form == Form::MonthDayNano && value.is_valid()) {
      bits = i128(u128(u64(bits) ^ 1ull << 63) << 64 | swapped(u64(bits >> 64)));
    }
    with_unit(type.width, [&](auto unit) {
      *reinterpret_cast<decltype(unit)*>(place) = same_bits<decltype(unit)>(bits);
    });
  }
}
