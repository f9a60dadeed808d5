// Zstandard's sequences (RFC 8878, 3.1.1.3.2).
//
// Three states share one stream, so each sequence depends on the one before. But only on how many
// bits that took: one thread follows the states and skips the extra bits. A warp behind it reads
// those, and sums the lengths and the changes to the history.
#pragma once

#include "block_sum.cuh"
#include "fse.cuh"
#include "relay.cuh"
#include "zstd.cuh"

// A sequence's numbers, in the order of their tables.
enum ZstdField : u32 { LITERAL_LENGTH, OFFSET, COPY_LENGTH, ZSTD_FIELDS };

// Each symbol stands for the 2^extra_bits numbers after those of the one before.
struct Alphabet {
  u8 symbols, most_log, least_number;
  u8 extra_bits[Distribution::MOST_SYMBOLS];
  u8 predefined_log;
  signed char predefined[Distribution::MOST_SYMBOLS];

  DEVICE void predefine(Distribution& distribution) const {
    distribution.log = predefined_log;
    distribution.symbols = symbols;
    for (u32 i = 0; i < symbols; i++) distribution.counts[i] = predefined[i];
  }
};

// clang-format off
__device__ const Alphabet ALPHABETS[ZSTD_FIELDS] = {
    {36, 9, 0,
     {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
      1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
     6,
     {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1,
      2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1}},
    {32, 8, 1,
     {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
      16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31},
     5,
     {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1,
      1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1}},
    {53, 9, 3,
     {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
      1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
     6,
     {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
      1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1}},
};
// clang-format on

struct SequenceTables {
  enum Mode : u32 { PREDEFINED, ONE_SYMBOL, DESCRIBED, REPEATED };

  FseEntry entries[512 + 512 + 256];
  u32 least_numbers[ZSTD_FIELDS][Distribution::MOST_SYMBOLS];
  Distribution distributions[ZSTD_FIELDS + 1];
  Extent stream;

  static DEVICE u32 first_state(u32 field) { return field == OFFSET ? 1024 : 256 * field; }
  DEVICE u32 log(u32 field) const { return distributions[field].log; }

  // A thread for each field builds its table, and one more finds the stream. Each has to read the
  // descriptions in front of what it wants. Returns false if they are damaged.
  DEVICE bool read(u32 wanted, Extent input) {
    Distribution& distribution = distributions[wanted];
    const u32 modes = input[0];
    input = input.from(1);
    for (u32 field = 0; field <= wanted && field < ZSTD_FIELDS; field++) {
      const Mode mode = Mode(modes >> (6 - 2 * field) & 3);
      const bool is_read = mode == REPEATED ? field != wanted
                                            : describe(distribution, ALPHABETS[field], mode, input);
      if (!is_read) return false;
    }
    if (wanted == ZSTD_FIELDS) {
      stream = input;
      return true;
    }
    const Alphabet& alphabet = ALPHABETS[wanted];
    distribution.build(entries, first_state(wanted),
                       [&](u32 symbol) { return alphabet.extra_bits[symbol]; });
    for (u32 symbol = 0, number = alphabet.least_number; symbol < alphabet.symbols; symbol++) {
      least_numbers[wanted][symbol] = number;
      number += 1u << alphabet.extra_bits[symbol];
    }
    return true;
  }

 private:
  static DEVICE bool describe(Distribution& distribution, const Alphabet& alphabet, Mode mode,
                              Extent& input) {
    if (mode == DESCRIBED) return distribution.read(input, alphabet.symbols, alphabet.most_log);
    if (mode == ONE_SYMBOL) {
      if (input.size == 0 || input[0] >= alphabet.symbols) return false;
      distribution.give_all_to(input[0]);
      input = input.from(1);
      return true;
    }
    alphabet.predefine(distribution);
    return true;
  }
};

// A relay's job: a block's sequences, a warp's worth a round.
class SequenceStream {
  static constexpr u32 MOST_STATE_BITS = 9 + 8 + 9, MOST_EXTRA_BITS = 16 + 31 + 16;
  using Bits = BackwardBits<MOST_STATE_BITS + (MOST_STATE_BITS + MOST_EXTRA_BITS) * WARP, WARP>;

  struct States {
    u32 literal, offset, copy;
  };

  struct alignas(16) Visit {
    FseEntry entries[ZSTD_FIELDS];
    i32 position;  // Of the extra bits.
  };

 public:
  struct Shared {
    SequenceTables tables;
    Bits::Shared bits;
    Visit visits[2][WARP];
  };

  // The tables must have been read, unless `count` is zero.
  DEVICE SequenceStream(u32 block, u32 count, ZstdStep* steps, Shared& shared)
      : shared(shared),
        block(block),
        count(count),
        steps(steps),
        bits(count > 0 ? shared.tables.stream : Extent{}, shared.bits) {}

  // Writes the steps. Returns their progress to the job's warp.
  DEVICE Progress decode() {
    relay(divide_up(count, WARP), *this);
    return progress;
  }

  DEVICE void fetch(u32 round) { bits.fetch(round); }

  // The last round runs past the end, which does no harm: any bits lead to some state.
  DEVICE void walk(u32 round) {
    if (lane_in_job() != 0) return;
    if (round == 0) start();
    const States first_states = states;
    const i32 first_position = bits.position;
    if (!follow<true>(shared.visits[round % 2])) {
      states = first_states, bits.position = first_position;
      follow<false>(shared.visits[round % 2]);
    }
    bits.end_round(round);
  }

  // Lanes past the last sequence change nothing.
  DEVICE void finish(u32 round) {
    const u32 index = round * WARP + lane_id();
    Progress mine{0, 0, History::unchanged()};
    if (index < count) mine = read(shared.visits[round % 2][lane_id()], index + 1 == count);
    mine = {progress.literals + warp_inclusive_sum(mine.literals),
            lesser(progress.bytes + warp_inclusive_sum(mine.bytes), Progress::DAMAGED),
            progress.history.then(through_my_lane(mine.history))};
    if (index < count)
      in_global(steps)[index] = {mine.literals, mine.bytes, mine.history.last, block};
    progress = {from_last_lane(mine.literals),
                from_last_lane(mine.bytes),
                {from_last_lane(mine.history.last), from_last_lane(mine.history.second),
                 from_last_lane(mine.history.third)}};
  }

 private:
  Shared& shared;
  const u32 block, count;
  ZstdStep* const steps;
  Bits bits;
  States states{};
  Progress progress{0, 0, History::unchanged()};

  static DEVICE u32 from_last_lane(u32 value) { return __shfl_sync(ALL_LANES, value, WARP - 1); }

  DEVICE void start() {
    const auto first = [&](u32 field) {
      return SequenceTables::first_state(field) +
             bits.read(bits.position, shared.tables.log(field));
    };
    states = {first(LITERAL_LENGTH), first(OFFSET), first(COPY_LENGTH)};
  }

  // In haste, the stream's next two words are loaded beside the entries, and not after them. That
  // returns false if some sequence has a whole word of extra bits, as only very long ones do.
  template <bool IN_HASTE>
  DEVICE bool follow(Visit (&visits)[WARP]) {
    FseEntry any{0};
#pragma unroll(IN_HASTE ? 16 : 1)
    for (Visit& visit : visits) {
      const FseEntry* entries = shared.tables.entries;
      const FseEntry literal = entries[states.literal], offset = entries[states.offset],
                     copy = entries[states.copy];
      const FseEntry all{literal.packed + offset.packed + copy.packed};
      u32 window =
          IN_HASTE ? all.past_extra_bits(bits.below(bits.position, true), bits.below(bits.position))
                   : bits.below(bits.position - all.extra_bits());
      any.packed |= all.packed;
      visit = {{literal, offset, copy}, bits.position};
      bits.position -= all.extra_bits() + all.state_bits();
      states.literal = literal.next_state(window);
      states.copy = copy.next_state(window);
      states.offset = offset.next_state(window);
    }
    return any.extra_bits() < 32;
  }

  DEVICE Progress read(Visit visit, bool is_last) const {
    const auto number = [&](u32 field) {
      const FseEntry entry = visit.entries[field];
      return shared.tables.least_numbers[field][entry.symbol()] +
             bits.read(visit.position, entry.extra_bits());
    };
    const u32 offset = number(OFFSET), copy = number(COPY_LENGTH),
              literals = number(LITERAL_LENGTH);
    const bool ends_well = !is_last || visit.position == bits.first;
    return {literals, ends_well ? literals + copy : Progress::DAMAGED,
            History::of_sequence(offset, literals > 0)};
  }

  // Three new distances make the earlier ones moot, so this often ends early.
  static DEVICE History through_my_lane(History mine) {
#pragma unroll
    for (u32 lanes = 1; lanes < WARP; lanes *= 2) {
      if (lanes > 2 && !__any_sync(ALL_LANES, lane_id() >= lanes && !mine.is_known())) break;
      const auto from_below = [&](u32 value) { return __shfl_up_sync(ALL_LANES, value, lanes); };
      const History earlier{from_below(mine.last), from_below(mine.second), from_below(mine.third)};
      if (lane_id() >= lanes) mine = earlier.then(mine);
    }
    return mine;
  }
};
