// Evaluates an expression for each row, as a program for a stack machine. All threads follow the
// same instructions, so one launch serves any expression and no value between goes to memory.
#include "scalar.cuh"
#include "tuning.h"
#include "unit.cuh"

// src/device/kernels/formula.rs describes each.
enum class Opcode : u32 {
  // These push a value,
  Column,
  Constant,
  // these replace one,
  Not,
  IsNull,
  NegateFloat,
  ToFloat,
  Truncate,
  Round,
  // and these replace two.
  And,
  Or,
  IsDistinct,
  Compare,
  Require,
  NullUnless,
  StartsWith,
  Checked,
  Wrapping,
  DivideRounding,
};

struct Instruction {
  Opcode opcode;
  u32 argument;
  Type from;  // Of the first operand, or of what is loaded.
  Type to;
};

struct Input {
  const u8* values;
  const u32* validity;  // Null if every row is valid.
  const u8* heap;
};

struct Program {
  const Instruction* code;
  u64 length;
  const u8* constants;
  double new_nan;
  Input inputs[EXPRESSION_COLUMNS];
};

// A null's bits are zeros.
struct Value {
  i128 bits = 0;
  bool valid = false;

  static DEVICE Value of(i128 bits) { return {bits, true}; }
  DEVICE bool is_false() const { return valid && bits == 0; }
};

DEVICE Value load(const Input& input, Type type, u32 row) {
  if (type.form == Form::Null || (input.validity && !bit_at(input.validity, row))) return {};
  const u8* place = input.values + u64(row) * type.width;
  const u32* parts = reinterpret_cast<const u32*>(place);
  switch (type.form) {
    case Form::Bit:
      return Value::of(bit_at(reinterpret_cast<const u32*>(input.values), row));
    case Form::DayTime:
      return Value::of(i128(int(parts[0])) * (1ll << 32) + int(parts[1]));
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

DEVICE Value apply(const Instruction& step, Value a) {
  if (step.opcode == Opcode::IsNull) return Value::of(!a.valid);
  if (!a.valid) return a;
  switch (step.opcode) {
    case Opcode::Not:
      return Value::of(a.bits ^ 1);
    case Opcode::NegateFloat:
      return Value::of(a.bits ^ 1ull << (8 * step.to.width - 1));
    case Opcode::ToFloat:
      if (step.from.form != Form::Float) return Value::of(nearest_float(a.bits, step.to.width));
      return Value::of(narrowed(widened(a.bits, step.from.width), step.to.width));
    default:
      const double number = widened(a.bits, step.from.width);
      return Value::of(truncated(step.opcode == Opcode::Round ? round(number) : number));
  }
}

// The operations for which a null operand gives a null.
DEVICE Value apply_to_valid(const Instruction& step, double new_nan, i128 a, i128 b, bool& sure) {
  switch (step.opcode) {
    case Opcode::StartsWith:
      return Value::of(starts_with(text_of(a), text_of(b)));
    case Opcode::DivideRounding:
      return Value::of(rounded_quotient(a, b));
    case Opcode::Checked:
    case Opcode::Wrapping: {
      const Arithmetic operation = Arithmetic(step.argument);
      sure &= step.to.form == Form::Float
                  ? compute_float(operation, step.to.width, new_nan, a, b)
                  : compute_integer(operation, step.to, step.opcode == Opcode::Wrapping, a, b);
      return Value::of(a);
    }
    default:
      const bool holds = step.argument >> (compare(step.from, a, b) + 1) & 1;
      if (step.opcode == Opcode::Compare) return Value::of(holds);
      sure &= holds || step.opcode == Opcode::NullUnless;
      return holds ? Value::of(a) : Value{};
  }
}

DEVICE Value apply(const Instruction& step, double new_nan, Value a, Value b, bool& sure) {
  const bool both = a.valid && b.valid;
  switch (step.opcode) {
    case Opcode::And:
      return {a.bits & b.bits, both || a.is_false() || b.is_false()};
    case Opcode::Or:
      return {a.bits | b.bits, both || (a.bits | b.bits) != 0};
    case Opcode::IsDistinct:
      return Value::of(both ? compare(step.from, a.bits, b.bits) != 0 : a.valid != b.valid);
    default:
      return both ? apply_to_valid(step, new_nan, a.bits, b.bits, sure) : Value{};
  }
}

DEVICE Value interpret(const Program& program, u32 row, bool& sure) {
  Value top, below[EXPRESSION_DEPTH];
  u32 depth = 0;
  for (u32 i = 0; i < program.length; i++) {
    const Instruction step = program.code[i];
    if (step.opcode <= Opcode::Constant) {
      if (i > 0) below[depth++] = top;
      const bool is_column = step.opcode == Opcode::Column;
      const Input input =
          is_column ? program.inputs[step.argument] : Input{program.constants + step.argument};
      top = load(input, step.from, is_column ? row : 0);
    } else if (step.opcode < Opcode::And) {
      top = apply(step, top);
    } else {
      top = apply(step, program.new_nan, below[--depth], top, sure);
    }
  }
  return top;
}

// Writes each row's value, which is a bit or a number, and its validity unless that is null. Sets
// `doubt` if the host must evaluate some row: because it fails, or to get the host's own bits.
KERNEL(THREADS)
evaluate(const __grid_constant__ Program program, u32 rows, Type type, void* values, u32* validity,
         u32* doubt) {
  const u64 row = thread_in_grid();
  bool sure = true;
  const Value result = row < rows ? interpret(program, u32(row), sure) : Value{};
  if (!sure) atomicOr(doubt, 1u);

  auto store_bit = [&](u32* bitmap, bool bit) {
    const u32 word = __ballot_sync(ALL_LANES, bit);
    if (lane_id() == 0 && row < rows) bitmap[row / 32] = word;
  };
  if (validity) store_bit(validity, result.valid);
  if (type.form == Form::Bit) {
    store_bit(static_cast<u32*>(values), result.bits != 0);
  } else if (row < rows) {
    with_unit(type.width, [&](auto unit) {
      static_cast<decltype(unit)*>(values)[row] = same_bits<decltype(unit)>(result.bits);
    });
  }
}
