// Evaluates an expression for each row, as a program for a stack machine. All threads follow the
// same instructions, so one launch serves any expression and no value between goes to memory.
#include "calendar.cuh"
#include "program.cuh"
#include "text.cuh"

// The place of a string's bytes in the span that lists it. The bytes follow the list.
struct ListedText {
  u32 start, length;
};

DEVICE bool is_among_texts(Text text, Text list) {
  const ListedText* items = reinterpret_cast<const ListedText*>(list.bytes);
  int last_order = 1;
  first_failing({0, u32(items[0].start / sizeof(ListedText))}, [&](u32 i) {
    const int order = order_of_texts({list.bytes + items[i].start, items[i].length}, text);
    if (order >= 0) last_order = order;
    return order < 0;
  });
  return last_order == 0;
}

DEVICE bool is_among_numbers(i128 number, Text list) {
  const i128* items = reinterpret_cast<const i128*>(list.bytes);
  const u32 last = list.length / sizeof(i128) - 1;
  return items[first_failing({0, last}, [&](u32 i) { return items[i] < number; })] == number;
}

DEVICE i128 to_float(const Instruction& step, i128 a) {
  if (step.from.form == Form::Wide) return narrowed(leading_double(halves_of(a)), step.to.width);
  if (step.from.form != Form::Float) return nearest_float(a, step.to.width);
  return narrowed(widened(a, step.from.width), step.to.width);
}

// The operations that need the value of every operand.
template <bool HAS_FUNCTIONS>
DEVICE Value apply_to_valid(const Instruction& step, double new_nan, i128 a, i128 b, i128 c) {
  if constexpr (HAS_FUNCTIONS) {
    if (step.opcode == Opcode::Calendar) {
      return compute_calendar(CalendarFunction(step.argument), a, b);
    }
    if (step.opcode == Opcode::Text) {
      return compute_text(TextFunction(step.argument), text_of(a), b, c);
    }
  }
  switch (step.opcode) {
    case Opcode::Checked:
    case Opcode::Wrapping: {
      const Arithmetic operation = Arithmetic(step.argument);
      const bool is_sure =
          step.to.form == Form::Float
              ? compute_float(operation, step.to.width, new_nan, a, b)
              : compute_integer(operation, step.to, step.opcode == Opcode::Wrapping, a, b);
      return is_sure ? Value::of(a) : Value::doubt();
    }
    case Opcode::IsAmongNumbers:
      return Value::of(is_among_numbers(a, text_of(b)));
    case Opcode::IsAmongTexts:
      return Value::of(is_among_texts(text_of(a), text_of(b)));
    case Opcode::ToFloat:
      return Value::of(to_float(step, a));
    case Opcode::ToInteger:
      if (step.from.form == Form::Wide) return Value::of(narrow_integer(halves_of(a)));
      return Value::of(truncated(widened(a, step.from.width)));
    case Opcode::Float:
      if (!compute_function(FloatFunction(step.argument), step.to.width, a)) return Value::doubt();
      return Value::of(a);
    default:
      const int order = compare(step.from, step.argument & SIGNED_ZEROS, a, b);
      if (step.opcode == Opcode::IsDistinct) return Value::of(order != 0);
      const bool holds = step.argument >> (order + 1) & 1;
      if (step.opcode == Opcode::Compare) return Value::of(holds);
      return holds ? Value::of(a) : step.opcode == Opcode::Require ? Value::doubt() : Value{};
  }
}

template <bool HAS_FUNCTIONS>
DEVICE Value apply(const Instruction& step, double new_nan, Value a, Value b, Value c) {
  if (step.opcode == Opcode::Choose) return b.is_in_doubt() ? b : b.bits != 0 ? c : a;
  const Certainty state = jointly(jointly(a.state, b.state), c.state);
  if (step.opcode == Opcode::And || step.opcode == Opcode::Or) {
    const bool decisive = step.opcode == Opcode::Or;
    if (a.is_in_doubt() || (a.is_valid() && a.bits == decisive)) return a;
    return state == Certainty::Valid || (b.is_valid() && b.bits == decisive) ? b : Value{0, state};
  }
  if (state == Certainty::Doubt) return Value::doubt();
  if (step.opcode == Opcode::IsNull) return Value::of(!a.is_valid());
  if (state == Certainty::Valid) {
    return apply_to_valid<HAS_FUNCTIONS>(step, new_nan, a.bits, b.bits, c.bits);
  }
  return step.opcode == Opcode::IsDistinct ? Value::of(a.state != b.state) : Value{};
}

// The values below the top one. Their states, of two bits each, stay in registers.
struct ValueStack {
  i128* bits;
  u64 states = 0;
  u32 depth = 0;

  DEVICE Value at(u32 place) const { return {bits[place], Certainty(states >> 2 * place & 3)}; }
  DEVICE Value pop() { return at(--depth); }
  DEVICE void push(Value value) {
    states = (states & ~(3ull << 2 * depth)) | u64(value.state) << 2 * depth;
    bits[depth++] = value.bits;
  }
};

template <bool HAS_FUNCTIONS>
DEVICE Value interpret(const Program& program, u32 row) {
  i128 room[EXPRESSION_DEPTH];
  ValueStack below = {room};
  Value top;
  for (u32 i = 0; i < program.length; i++) {
    const Instruction step = program.code[i];
    if (step.operands == 0) {
      if (i > 0) below.push(top);
      top = step.opcode == Opcode::Copy ? below.at(step.argument) : fetch(program, step, row);
      continue;
    }
    Value a = top, b = Value::of(0), c = b;
    if (step.immediate != NO_IMMEDIATE) {
      b.bits = *reinterpret_cast<const i128*>(program.constants + step.immediate);
    } else if (step.operands > 1) {
      b = a;
      a = below.pop();
    }
    if (step.operands > 2) {
      c = b;
      b = a;
      a = below.pop();
    }
    top = apply<HAS_FUNCTIONS>(step, program.new_nan, a, b, c);
  }
  return top;
}

template <bool HAS_FUNCTIONS>
DEVICE void evaluate_rows(const Program& program, u32 rows, Type type, const Results& out) {
  const u64 row = thread_in_grid();
  const Value result = row < rows ? interpret<HAS_FUNCTIONS>(program, u32(row)) : Value{};
  store_state(out, rows, result.state);
  if (type.form == Form::Bit) {
    store_bit(reinterpret_cast<u32*>(out.values), rows, result.bits != 0);
  } else if (row < rows) {
    store(out.values + row * type.width, type, result);
  }
}

// Writes each row's value as `type`, which is no view.
KERNEL(THREADS)
evaluate(const __grid_constant__ Program program, u32 rows, Type type, Results out) {
  evaluate_rows<false>(program, rows, type, out);
}

// Like `evaluate`, with the functions of dates and strings, whose registers other programs save.
KERNEL(THREADS, FUNCTION_BLOCKS_PER_SM)
evaluate_functions(const __grid_constant__ Program program, u32 rows, Type type, Results out) {
  evaluate_rows<true>(program, rows, type, out);
}
