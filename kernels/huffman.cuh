// Zstandard's Huffman-coded literals (RFC 8878, 4.2).
#pragma once

#include "fse.cuh"
#include "relay.cuh"

// A symbol of weight `w` takes 2^(w - 1) entries of a table of 2^log.
struct HuffmanTree {
  static constexpr u32 MOST_LOG = 11, MOST_WEIGHT_LOG = 6, SYMBOLS = 256;

  u32 log, symbols;
  u8 weights[SYMBOLS];
  u16 starts[SYMBOLS];

  // The bytes of a description, by its first.
  static DEVICE u32 size_of(u32 header) { return 1 + (header < 128 ? header : (header - 126) / 2); }

  // For one thread. Returns false if `input` does not begin with a description.
  DEVICE bool read(Extent input) {
    if (input.size == 0 || size_of(input[0]) > input.size) return false;
    if (input[0] < 128) return read_coded_weights(input.from(1).first(input[0])) && complete();
    symbols = input[0] - 127;
    for (u32 i = 0; i < symbols; i++) weights[i] = input[1 + i / 2] >> (i % 2 == 0 ? 4 : 0) & 15;
    return complete();
  }

  // For a warp. An entry is a symbol above the length of its code.
  DEVICE void fill(u16* table) const {
    for (u32 symbol = lane_id(); symbol < symbols; symbol += WARP) {
      const u32 weight = weights[symbol], start = starts[symbol];
      for (u32 i = 0; i < 1u << weight >> 1; i++)
        table[start + i] = symbol << 8 | (log + 1 - weight);
    }
  }

 private:
  Distribution distribution;
  FseEntry weight_table[1 << MOST_WEIGHT_LOG];
  u32 cursors[MOST_LOG + 1];  // First the entries of each weight, then its next free one.

  // Two states take turns, until one finds too few bits.
  DEVICE bool read_coded_weights(Extent input) {
    if (!distribution.read(input, MOST_LOG + 1, MOST_WEIGHT_LOG)) return false;
    distribution.build(weight_table, 0, [](u32) { return 0u; });
    const u32 bits = distribution.log;
    i32 position = bits_below_mark(input) - i32(2 * bits);
    if (position < 0) return false;
    FseEntry entry = weight_table[load_bits<u32>(input.bytes, position + bits, bits)];
    FseEntry other = weight_table[load_bits<u32>(input.bytes, position, bits)];
    for (u32 count = 0; count + 2 < SYMBOLS; count++) {
      weights[count] = entry.symbol();
      position -= entry.state_bits();
      if (position < 0) {
        weights[count + 1] = other.symbol();
        symbols = count + 2;
        return true;
      }
      u32 window = load_bits<u32>(input.bytes, position, entry.state_bits());
      window = shift_down(0u, window, entry.state_bits());
      const FseEntry next = weight_table[entry.next_state(window)];
      entry = other;
      other = next;
    }
    return false;
  }

  // The last symbol takes the entries that are left. Longer codes come first in the table.
  DEVICE bool complete() {
    u32 taken = 0;
    for (u32& cursor : cursors) cursor = 0;
    for (u32 symbol = 0; symbol < symbols; symbol++) {
      const u32 weight = weights[symbol];
      if (weight > MOST_LOG) return false;
      cursors[weight] += 1u << weight >> 1;
      taken += 1u << weight >> 1;
    }
    log = 32 - __clz(taken);
    const u32 left = (1u << log) - taken, last = highest_bit(left) + 1;
    if (taken == 0 || log > MOST_LOG || __popc(left) != 1) return false;
    weights[symbols++] = last;
    cursors[last] += left;
    if (cursors[1] == 0) return false;

    u32 start = 0;
    for (u32& cursor : cursors) start += cursor, cursor = start - cursor;
    for (u32 symbol = 0; symbol < symbols; symbol++) {
      starts[symbol] = cursors[weights[symbol]];
      cursors[weights[symbol]] += 1u << weights[symbol] >> 1;
    }
    return true;
  }
};

// A relay's job: one stream or four, each with a walker.
class HuffmanStreams {
  static constexpr u32 STREAMS = 4, LANES = WARP / STREAMS, ROUND = 112, JUMP_TABLE = 6;
  using Bits = BackwardBits<ROUND * HuffmanTree::MOST_LOG, LANES>;

 public:
  struct Shared {
    HuffmanTree tree;
    u16 table[1 << HuffmanTree::MOST_LOG];
    Bits::Shared bits[STREAMS];
    u8 decoded[2][STREAMS][ROUND];
  };

  // Four streams have at least 6 literals, or none. The table is filled by the time of the walk.
  DEVICE HuffmanStreams(Extent input, bool has_four, u8* literals, u32 total, Shared& shared)
      : shared(shared),
        is_used(total > 0 && (has_four || stream() == 0)),
        share(has_four ? divide_up(total, STREAMS) : total),
        count(is_used ? lesser(share, total - stream() * share) : 0),
        out(literals + stream() * share),
        bits(has_four ? quarter_of(input) : input, shared.bits[stream()]) {}

  // Returns false to some thread if a stream does not end with its last literal.
  DEVICE bool decode() {
    relay(divide_up(share, ROUND), *this);
    return !is_walker() || lane_in_job() >= STREAMS || !is_used || bits.position == bits.first;
  }

  DEVICE void fetch(u32 round) { bits.fetch(round); }

  DEVICE void walk(u32 round) {
    if (lane_in_job() >= STREAMS) return;
    const u32 length = length_of(round), unused = 32 - shared.tree.log;
    u8* decoded = shared.decoded[round % 2][stream()];
    const auto take = [&](u32 i, u32 window) {
      const u32 entry = shared.table[window >> unused];
      decoded[i] = entry >> 8;
      bits.position -= entry & 0xff;
      return shift_up(0, window, entry);
    };
#pragma unroll 4
    for (u32 i = 0; i + 1 < length; i += 2) take(i + 1, take(i, bits.below(bits.position)));
    if (length % 2 == 1) take(length - 1, bits.below(bits.position));
    bits.end_round(round);
  }

  DEVICE void finish(u32 round) const {
#pragma unroll
    for (u32 row = 0; row < ROUND; row += LANES) {
      const u32 i = row + lane_id() / STREAMS;
      if (i < length_of(round)) {
        (in_global(out) + round * ROUND)[i] = shared.decoded[round % 2][stream()][i];
      }
    }
  }

 private:
  Shared& shared;
  const bool is_used;
  const u32 share, count;
  u8* const out;
  Bits bits;

  static DEVICE u32 stream() { return lane_in_job() % STREAMS; }
  DEVICE u32 length_of(u32 round) const {
    return lesser(ROUND, count - lesser(count, round * ROUND));
  }

  // The sizes of three streams come first. A stream that is not all there is given no bytes.
  static DEVICE Extent quarter_of(Extent input) {
    if (input.size < JUMP_TABLE) return input.first(0);
    u32 start = 0, end = JUMP_TABLE;
    for (u32 i = 0; i <= stream(); i++) {
      start = end;
      end = i + 1 < STREAMS ? end + (input.word_at(2 * i) & 0xffff) : input.size;
    }
    return start <= end && end <= input.size ? input.first(end).from(start) : input.first(0);
  }
};
