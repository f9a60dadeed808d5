// Zstandard's finite state entropy tables (RFC 8878, 4.1). One thread reads and builds each.
#pragma once

#include "bytes.cuh"

// What a state stands for. The next one is `prefix` followed by `state_bits` of the stream.
// The sum of three entries still tells their bits.
struct FseEntry {
  u32 packed;

  static DEVICE FseEntry of(u32 state_bits, u32 extra_bits, u32 symbol, u32 prefix) {
    return {state_bits | extra_bits << 8 | symbol << 14 | prefix << 20};
  }

  DEVICE u32 state_bits() const { return packed & 0xff; }
  DEVICE u32 extra_bits() const { return packed >> 8 & 63; }
  DEVICE u32 symbol() const { return packed >> 14 & 63; }

  // The 32 bits of two words that follow the extra bits, if those are fewer than 32.
  DEVICE u32 past_extra_bits(u32 low, u32 high) const { return shift_up(low, high, packed >> 8); }

  // Takes its bits from the top of `window`.
  DEVICE u32 next_state(u32& window) const {
    const u32 state = shift_up(window, packed >> 20, packed);
    window = shift_up(0, window, packed);
    return state;
  }
};

// How many of the 2^log states each symbol has.
struct Distribution {
  static constexpr u32 MOST_SYMBOLS = 53;
  static constexpr i32 RARE = -1;  // One state, at the table's end.

  u32 log, symbols;
  short counts[MOST_SYMBOLS];

  // Reads a description off the front of `input`, or returns false.
  DEVICE bool read(Extent& input, u32 most_symbols, u32 most_log) {
    u32 position = 0;
    const auto peek = [&](u32 count) {
      const u32 word = position / 8 < input.size ? input.word_at(position / 8) : 0;
      return word >> position % 8 & ((1u << count) - 1);
    };
    log = 5 + peek(4);
    position += 4;
    if (log > most_log) return false;

    u32 left = 1u << log, zeros = 0, symbol = 0;
    for (; left > 0 && symbol < most_symbols; symbol++) {
      if (zeros > 0) {
        counts[symbol] = 0;
        zeros--;
        continue;
      }
      // A number up to `left + 1`. The lowest ones are a bit shorter.
      const u32 bits = highest_bit(left + 1), shorter = (2u << bits) - left - 2;
      u32 number = peek(bits);
      if (number >= shorter) {
        number = peek(bits + 1);
        if (number >> bits) number -= shorter;
        position++;
      }
      position += bits;
      counts[symbol] = short(number - 1);
      left -= number == 0 ? 1 : number - 1;
      for (u32 more = number == 1 ? 3 : 0; more == 3 && zeros < most_symbols; position += 2) {
        zeros += more = peek(2);
      }
    }
    symbols = symbol;
    if (left > 0 || divide_up(position, 8) > input.size) return false;
    input = input.from(divide_up(position, 8));
    return true;
  }

  DEVICE void give_all_to(u32 symbol) {
    log = 0;
    symbols = symbol + 1;
    for (u32 i = 0; i <= symbol; i++) counts[i] = i == symbol;
  }

  // Fills the 2^log states from `first` on, which is a multiple of that. Uses up the counts.
  template <class ExtraBits>
  DEVICE void build(FseEntry* states, u32 first, ExtraBits extra_bits) {
    FseEntry* table = states + first;
    spread([&](u32 index, u32 symbol) { table[index] = {symbol}; });
    for (u32 i = 0; i < 1u << log; i++) {
      const u32 symbol = table[i].packed, number = counts[symbol]++;
      const u32 bits = log - highest_bit(number), next = first + (number << bits) - (1u << log);
      table[i] = FseEntry::of(bits, extra_bits(symbol), symbol, next >> bits);
    }
  }

  // Calls `assign(index, symbol)` for each state. Afterwards a rare symbol has a count of one.
  template <class Assign>
  DEVICE void spread(Assign assign) {
    const u32 size = 1u << log, stride = size / 2 + size / 8 + 3;
    u32 end = size, place = 0;
    for (u32 symbol = 0; symbol < symbols; symbol++) {
      if (counts[symbol] == RARE) assign(--end, symbol);
    }
    for (u32 symbol = 0; symbol < symbols; symbol++) {
      for (i32 i = counts[symbol]; i > 0; i--) {
        assign(place, symbol);
        do place = (place + stride) & (size - 1);
        while (place >= end);
      }
      if (counts[symbol] == RARE) counts[symbol] = 1;
    }
  }
};
