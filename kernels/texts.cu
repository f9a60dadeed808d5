// Builds a column of new strings in two passes, with a thread for each row: one measures, and one
// writes. Each instruction of the program fetches one operand.
#include "block_sum.cuh"
#include "program.cuh"
#include "utf8.cuh"

// A null operand gives a null, except as noted.
enum class TextBuilder : u32 {
  Concat,
  ConcatValid,  // Leaves out the null operands.
  Replace,      // Replaces each match of the second operand, if it is not empty, by the third.
  Lower,        // The second operand is a span of the CaseMappings beyond ASCII.
  Upper,        // Has the operands of Lower.
  Digits,       // Writes an integer of up to 8 bytes.
};

// The lower case of this letter depends on its neighbours.
constexpr u32 CAPITAL_SIGMA = 0xa3ce;
constexpr u64 MOST_TEXT_BYTES = 0x7fffffff;

struct TextMeasurer {
  u64 length = 0;

  DEVICE void append(u64, u32 count) { length += count; }
  DEVICE void append(Text text) { length += text.length; }
};

// Stores whole words only. For that, each string in the heap begins at a multiple of 8 bytes.
struct TextWriter {
  u64* out;
  u64 pending = 0;
  u32 pending_bytes = 0;

  // `word` has zeros beyond its `count` bytes.
  DEVICE void append(u64 word, u32 count) {
    pending |= word << 8 * pending_bytes;
    if (pending_bytes + count >= 8) {
      *out++ = pending;
      pending = word >> 1 >> (63 - 8 * pending_bytes);
    }
    pending_bytes = (pending_bytes + count) % 8;
  }

  DEVICE void append(Text text) {
    for (u32 at = 0; at < text.length; at += 8) {
      append(word_of(text, at), lesser(text.length - at, 8u));
    }
  }

  DEVICE void finish() {
    if (pending_bytes > 0) *out = pending;
  }
};

// Returns false if the result is in doubt.
template <class Sink>
DEVICE bool change_case(Text text, bool to_lower, Text table, Sink& sink) {
  for (u32 at = 0; at < text.length;) {
    u64 word = word_of(text, at);
    u32 ascii = lesser(text.length - at, 8u);
    if (word & HIGH_BITS) {
      ascii = first_marked_byte(word & HIGH_BITS);
      word &= (1ull << 8 * ascii) - 1;
    }
    if (ascii > 0) {
      sink.append(swap_case(word, to_lower ? 'A' : 'a'), ascii);
      at += ascii;
    } else {
      const Text letter = letter_at(text, at);
      const CaseMapping mapping = map_letter(table, letter);
      if (to_lower && mapping.letter == CAPITAL_SIGMA) return false;
      sink.append(mapping.bytes, mapping.length);
      at += letter.length;
    }
  }
  return true;
}

template <class Sink>
DEVICE void replace_matches(Text text, Text from, Text to, Sink& sink) {
  u32 done = 0;
  for (u32 at; from.length > 0 && (at = find_text(text, from, done)) != NO_MATCH;) {
    sink.append(part_of(text, done, at));
    sink.append(to);
    done = at + from.length;
  }
  sink.append(part_of(text, done, text.length));
}

template <class Sink>
DEVICE void write_digits(i128 number, Sink& sink) {
  if (number < 0) sink.append('-', 1);
  u128 nibbles = 0;
  u32 count = 0;
  for (u64 rest = u64(magnitude(number)); rest != 0 || count == 0; rest /= 10, count++) {
    nibbles = nibbles << 4 | rest % 10;
  }
  for (; count > 0; count--, nibbles >>= 4) sink.append('0' + u32(nibbles) % 16, 1);
}

// What `sink` has been given is the row's string only if that is valid.
template <class Sink>
DEVICE Certainty build_text(const Program& program, TextBuilder builder, u32 row, Sink& sink) {
  const bool concatenates = builder == TextBuilder::Concat || builder == TextBuilder::ConcatValid;
  Certainty state = Certainty::Valid;
  i128 a = 0, b = 0, c = 0;
  for (u32 i = 0; i < program.length; i++) {
    const Value operand = fetch(program, program.code[i], row);
    if (builder != TextBuilder::ConcatValid || operand.is_in_doubt()) {
      state = jointly(state, operand.state);
    }
    if (concatenates) sink.append(text_of(operand.bits));
    if (i == 0) a = operand.bits;
    if (i == 1) b = operand.bits;
    c = operand.bits;
  }
  if (concatenates || state != Certainty::Valid) return state;
  if (builder == TextBuilder::Replace) {
    replace_matches(text_of(a), text_of(b), text_of(c), sink);
  } else if (builder == TextBuilder::Digits) {
    write_digits(a, sink);
  } else if (!change_case(text_of(a), builder == TextBuilder::Lower, text_of(b), sink)) {
    return Certainty::Doubt;
  }
  return state;
}

DEVICE u64 heap_bytes_of(const View& view) { return view.in_heap() ? (view.length + 7) & ~7u : 0; }

// Writes each row's state, and a view that has only its length. Counts the bytes that each block
// adds to the heap, unless `tile_bytes` is null.
KERNEL(THREADS)
measure_texts(const __grid_constant__ Program program, TextBuilder builder, u32 rows, Results out,
              u64* tile_bytes) {
  __shared__ u64 warp_totals[THREADS / WARP];
  const u64 row = thread_in_grid();
  TextMeasurer text;
  Certainty state = row < rows ? build_text(program, builder, u32(row), text) : Certainty::Null;
  if (text.length > MOST_TEXT_BYTES) state = Certainty::Doubt;
  const View view = {state == Certainty::Valid ? u32(text.length) : 0};
  if (row < rows) reinterpret_cast<View*>(out.values)[row] = view;
  store_state(out, rows, state);
  if (!tile_bytes) return;
  const u64 total = block_sum(heap_bytes_of(view), warp_totals).total;
  if (threadIdx.x == 0) tile_bytes[blockIdx.x] = total;
}

// Completes the views of `measure_texts`. `tile_starts` is the exclusive sum of its counts, and may
// be null if all strings fit their views.
KERNEL(THREADS, FUNCTION_BLOCKS_PER_SM)
write_texts(const __grid_constant__ Program program, TextBuilder builder, u32 rows, View* views,
            const u64* tile_starts, u8* heap) {
  __shared__ u64 warp_totals[THREADS / WARP];
  const u64 row = thread_in_grid();
  View view = row < rows ? views[row] : View{};
  const u64 before = block_sum(heap_bytes_of(view), warp_totals).before;
  if (view.length == 0) return;

  // A short string is first written over its whole view, and then moved behind its length.
  if (view.in_heap()) view.move_to(tile_starts[blockIdx.x] + before);
  u8* place = view.in_heap() ? heap + view.position() : reinterpret_cast<u8*>(&views[row]);
  u64* words = reinterpret_cast<u64*>(place);
  TextWriter text = {words};
  build_text(program, builder, u32(row), text);
  text.finish();
  view.prefix = u32(words[0]);
  if (!view.in_heap()) view.move_to(words[0] >> 32 << 32 | u32(words[1]));
  u64* halves = reinterpret_cast<u64*>(&views[row]);
  halves[0] = u64(view.prefix) << 32 | view.length;
  halves[1] = u64(view.position_low) << 32 | view.position_high;
}
