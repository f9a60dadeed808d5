// Fits, describes and inverts the finite state entropy tables of fse.cuh (RFC 8878, 4.1). All of
// this is for one thread.
#pragma once

#include "bit_writer.cuh"
#include "fse.cuh"

namespace compression {

// Shares out at most 2^most_log states in proportion to a histogram, which is not empty. Every
// symbol that occurs gets a state.
DEVICE void fit(Distribution& distribution, const u32* histogram, u32 symbols, u32 most_log) {
  constexpr u32 LEAST_LOG = 5;
  u32 total = 0, present = 0;
  for (u32 symbol = 0; symbol < symbols; symbol++) {
    total += histogram[symbol];
    present += histogram[symbol] != 0;
    if (histogram[symbol] != 0) distribution.symbols = symbol + 1;
  }
  // A table with more states than a quarter of the total does not repay its longer description.
  const u32 wanted_states = greater(total / 4, 2 * present);
  distribution.log = lesser(greater(highest_bit(wanted_states), LEAST_LOG), most_log);

  short* counts = distribution.counts;
  i32 spare = 1 << distribution.log;
  for (u32 symbol = 0; symbol < distribution.symbols; symbol++) {
    const u32 share = ((histogram[symbol] << distribution.log) + total / 2) / total;
    counts[symbol] = histogram[symbol] != 0 ? greater(share, 1u) : 0;
    spare -= counts[symbol];
  }
  // The commonest symbols make up for the rounding, and give up at most a quarter at a time.
  while (spare != 0) {
    u32 commonest = 0;
    for (u32 symbol = 1; symbol < distribution.symbols; symbol++) {
      if (counts[symbol] > counts[commonest]) commonest = symbol;
    }
    const i32 change = greater(spare, -i32(divide_up(counts[commonest], 4)));
    counts[commonest] += change;
    spare -= change;
  }
}

// Writes what `Distribution::read` reads, for a distribution that `fit` has made.
DEVICE void describe(const Distribution& distribution, SerialBitWriter& out) {
  out.append({distribution.log - 5, 4});
  for (u32 symbol = 0, left = 1u << distribution.log; left > 0;) {
    // The number is at most `left + 1`. The lowest numbers are a bit shorter.
    const u32 count = distribution.counts[symbol++], number = count + 1;
    const u32 bits = highest_bit(left + 1), shorter = (2u << bits) - left - 2;
    out.append({number >> bits ? number + shorter : number, number < shorter ? bits : bits + 1});
    left -= count;
    if (count != 0) continue;

    // The number of further absent symbols follows, in terms of 2 bits up to the first below 3.
    u32 zeros = 0;
    for (; distribution.counts[symbol] == 0; symbol++) zeros++;
    for (; zeros >= 3; zeros -= 3) out.append({3, 2});
    out.append({zeros, 2});
  }
  out.align();
}

// Runs a decoder's table backwards, from the last symbol to the first. Here a state is its index in
// that table plus the table's size.
template <u32 MOST_LOG>
class FseEncoder {
 public:
  // A symbol's `count` states are listed in ascending order from `first` on.
  struct alignas(4) Symbol {
    u16 first, count;
  };

  DEVICE void build(Distribution& distribution) {
    log = distribution.log;
    distribution.spread([&](u32 index, u32 symbol) { symbol_of_state[index] = symbol; });
    for (u32 symbol = 0, first = 0; symbol < distribution.symbols; symbol++) {
      symbols[symbol] = {u16(first), 0};
      first += distribution.counts[symbol];
    }
    for (u32 index = 0; index < 1u << log; index++) {
      Symbol& symbol = symbols[symbol_of_state[index]];
      states[symbol.first + symbol.count++] = (1u << log) + index;
    }
  }

  DEVICE Symbol operator[](u32 symbol) const { return symbols[symbol]; }

  // A state for a stream's last symbol. Leaving it takes some bits unless the symbol has every
  // state, which is how a reader of Huffman weights notices the end.
  DEVICE u32 last_state(Symbol symbol) const { return states[symbol.first]; }

  // Moves to a state of `symbol`. Returns the bits that lead a decoder from there to the old state.
  DEVICE Bits encode(Symbol symbol, u32& state) const {
    const u32 most_bits = log - highest_bit(symbol.count);
    const Bits bits = Bits::low(state, most_bits - (state < u32(symbol.count) << most_bits));
    state = states[symbol.first - symbol.count + (state >> bits.count)];
    return bits;
  }

  // The bits that start a decoder in `state`.
  DEVICE Bits bits_of(u32 state) const { return Bits::low(state, log); }

 private:
  u32 log;
  Symbol symbols[Distribution::MOST_SYMBOLS];
  u16 states[1 << MOST_LOG];
  u8 symbol_of_state[1 << MOST_LOG];
};

}  // namespace compression
