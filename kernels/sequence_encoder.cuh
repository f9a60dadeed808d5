// Writes the sequences section of a Zstandard block (RFC 8878, 3.1.1.3.2), which zstd_sequences.cuh
// reads.
//
// Each field's state depends on the one after it, so a lane for each field follows those. All else
// takes a lane for each sequence.
#pragma once

#include "fse_encoder.cuh"
#include "zstd_sequences.cuh"

namespace compression {

// The last three distances, which offsets 1 to 3 stand for. Those of earlier blocks are not known,
// and count as zero, which no distance equals.
class RepeatOffsets {
 public:
  // Takes a sequence from each lane, and returns the offset that the format has for its distance.
  DEVICE u32 offset_of(Sequence sequence) {
    const u32 distance = sequence.offset, has_literals = sequence.literals != 0;
    // A distance moves to the front, and pushes back those that were in front of it.
    const u32 my_last = replace_where(true, distance, last);
    const bool is_last = has_literals && distance == my_last;
    const u32 my_second = replace_where(!is_last, my_last, second);
    const u32 my_third = replace_where(!is_last && distance != my_second, my_second, third);

    if (is_last) return 1;
    if (distance == my_second) return 1 + has_literals;
    return distance == my_third ? 2 + has_literals : distance + 3;
  }

 private:
  u32 last = 0, second = 0, third = 0;

  // The lanes that `replace` it set `held` to their `value` in turn. Returns what this lane found.
  static DEVICE u32 replace_where(bool replace, u32 value, u32& held) {
    const u32 found = from_nearest_below(__ballot_sync(ALL_LANES, replace), value, held);
    held = __shfl_sync(ALL_LANES, replace ? value : found, WARP - 1);
    return found;
  }
};

// The table of one field of a block's sequences.
struct FieldTable {
  using Mode = SequenceTables::Mode;
  using Encoder = FseEncoder<9>;
  static constexpr u32 SYMBOLS = Distribution::MOST_SYMBOLS;
  // Fewer sequences do not repay the description of a table.
  static constexpr u32 LEAST_DESCRIBED = 32;

  struct Code {
    u32 symbol;
    Bits extra;
  };

  u32 least_numbers[64];  // Padded for a binary search.
  u32 histogram[SYMBOLS];
  Distribution distribution;
  Encoder encoder;
  Mode mode;
  u8 description[2 * SYMBOLS];  // A symbol takes at most 12 bits.
  u32 description_size;

  // For a warp.
  DEVICE void reset(const Alphabet& alphabet) {
    u32 next_number = alphabet.least_number;
    for (u32 symbol = lane_id(); symbol < 64; symbol += WARP) {
      const bool exists = symbol < alphabet.symbols;
      const u32 least = claim(next_number, exists ? 1u << alphabet.extra_bits[symbol] : 0);
      least_numbers[symbol] = exists ? least : ~0u;
      if (exists) histogram[symbol] = 0;
    }
  }

  DEVICE Code code_of(u32 number, const Alphabet& alphabet) const {
    u32 symbol = 0;
#pragma unroll
    for (u32 step = 32; step > 0; step /= 2) {
      if (least_numbers[symbol + step] <= number) symbol += step;
    }
    return {symbol, {number - least_numbers[symbol], alphabet.extra_bits[symbol]}};
  }

  // For one thread, once the histogram holds all `count` sequences.
  DEVICE void build(const Alphabet& alphabet, u32 count) {
    u32 first = 0;
    while (histogram[first] == 0) first++;
    SerialBitWriter out(description);
    if (histogram[first] == count && count > 1) {
      mode = Mode::ONE_SYMBOL;
      distribution.give_all_to(first);
      out.append({first, 8});
    } else if (count < LEAST_DESCRIBED) {
      mode = Mode::PREDEFINED;
      alphabet.predefine(distribution);
    } else {
      mode = Mode::DESCRIBED;
      fit(distribution, histogram, alphabet.symbols, alphabet.most_log);
      describe(distribution, out);
    }
    description_size = out.align();
    encoder.build(distribution);
  }
};

// An encoder lies in shared memory.
class SequenceEncoder {
 public:
  // This replaces the sequences' distances with the format's offsets.
  DEVICE void write_section(ParsedPiece piece, ByteWriter& out, WarpBitWriter::Shared& staging) {
    write_count(piece.count, out);
    if (piece.count == 0) return;

    for (u32 field = 0; field < ZSTD_FIELDS; field++) tables[field].reset(ALPHABETS[field]);
    __syncwarp();  // Each lane searches and adds to entries that other lanes reset.
    count_symbols(piece);
    __syncwarp();  // The histograms, and the offsets in global memory, pass to other lanes.
    if (lane_id() < ZSTD_FIELDS) tables[lane_id()].build(ALPHABETS[lane_id()], piece.count);
    __syncwarp();  // Each lane reads all three tables.
    write_tables(out);
    write_stream(piece, WarpBitWriter(out, staging));
  }

 private:
  FieldTable tables[ZSTD_FIELDS];
  // What the lanes of the sequences and those of the fields hand each other in a round.
  FieldTable::Encoder::Symbol symbols[WARP][ZSTD_FIELDS];
  u16 state_bits[WARP][ZSTD_FIELDS];  // The bits lie above 4 bits of their count.

  DEVICE FieldTable::Code code_of(Sequence sequence, u32 field) const {
    const u32 number = field == LITERAL_LENGTH ? sequence.literals
                       : field == OFFSET       ? sequence.offset
                                               : sequence.length;
    return tables[field].code_of(number, ALPHABETS[field]);
  }

  static DEVICE void write_count(u32 count, ByteWriter& out) {
    static_assert(PIECE_BYTES / SHORTEST_MATCH < 0x7f00, "a count takes at most two bytes");
    if (count >= 0x80) out.append_number(0x80 + (count >> 8), 1);
    out.append_number(count, 1);
  }

  DEVICE void count_symbols(ParsedPiece piece) {
    RepeatOffsets repeats;
    for (u32 first = 0; first < piece.count; first += WARP) {
      const u32 index = first + lane_id();
      Sequence sequence = piece.sequence_at(index);
      sequence.offset = repeats.offset_of(sequence);
      if (index >= piece.count) break;
      piece.sequences[index] = sequence;
#pragma unroll
      for (u32 field = 0; field < ZSTD_FIELDS; field++) {
        atomicAdd(&tables[field].histogram[code_of(sequence, field).symbol], 1u);
      }
    }
  }

  DEVICE void write_tables(ByteWriter& out) const {
    u32 modes = 0;
    for (u32 field = 0; field < ZSTD_FIELDS; field++)
      modes |= tables[field].mode << (6 - 2 * field);
    out.append_number(modes, 1);
    for (const FieldTable& table : tables) out.append(table.description, table.description_size);
  }

  // The stream runs from the last sequence to the first, and ends with the states to start from.
  DEVICE void write_stream(ParsedPiece piece, WarpBitWriter bits) {
    u32 state = 0;
    for (u32 left = piece.count; left > 0; left -= lesser(left, WARP)) {
      const bool has_sequence = lane_id() < left;
      const Bits extra =
          has_sequence ? post_symbols(piece.sequences[left - 1 - lane_id()]) : Bits{};
      __syncwarp();  // The lanes of the fields read every sequence's symbols.
      if (lane_id() < ZSTD_FIELDS) follow_states(lane_id(), lesser(left, WARP), state);
      __syncwarp();  // The lanes of the sequences read every field's bits.
      bits.append(has_sequence ? collect_state_bits() : Bits{}, extra);
    }
    const auto first_state = [&](u32 field) {
      return tables[field].encoder.bits_of(__shfl_sync(ALL_LANES, state, field));
    };
    const Bits copy = first_state(COPY_LENGTH), offset = first_state(OFFSET);
    bits.finish(copy.then(offset).then(first_state(LITERAL_LENGTH)));
  }

  // Hands the symbols of this lane's sequence to the lanes of the fields. Returns its extra bits.
  DEVICE Bits post_symbols(Sequence sequence) {
    Bits extra[ZSTD_FIELDS];
#pragma unroll
    for (u32 field = 0; field < ZSTD_FIELDS; field++) {
      const FieldTable::Code code = code_of(sequence, field);
      symbols[lane_id()][field] = tables[field].encoder[code.symbol];
      extra[field] = code.extra;
    }
    return extra[LITERAL_LENGTH].then(extra[COPY_LENGTH]).then(extra[OFFSET]);
  }

  // The state is zero before the block's last sequence, which needs no bits to lead on from it.
  DEVICE void follow_states(u32 field, u32 count, u32& state) {
    const FieldTable::Encoder& encoder = tables[field].encoder;
    u32 i = 0;
    if (state == 0) {
      state = encoder.last_state(symbols[0][field]);
      state_bits[i++][field] = 0;
    }
#pragma unroll 4
    for (; i < count; i++) {
      const Bits bits = encoder.encode(symbols[i][field], state);
      state_bits[i][field] = bits.value << 4 | bits.count;
    }
  }

  DEVICE Bits collect_state_bits() const {
    const auto of = [&](u32 field) {
      const u32 packed = state_bits[lane_id()][field];
      return Bits{packed >> 4, packed & 15};
    };
    return of(OFFSET).then(of(COPY_LENGTH)).then(of(LITERAL_LENGTH));
  }
};

}  // namespace compression
