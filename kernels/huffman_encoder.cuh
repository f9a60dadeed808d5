// Builds and describes a Huffman code for a block's literals, and writes its streams (RFC 8878,
// 4.2). An encoder lies in shared memory.
#pragma once

#include "fse_encoder.cuh"
#include "huffman.cuh"

namespace compression {

class HuffmanEncoder {
  static constexpr u32 SYMBOLS = HuffmanTree::SYMBOLS, LONGEST_CODE = HuffmanTree::MOST_LOG;
  // The first byte of a description limits its weights, or the bytes that FSE makes of them.
  static constexpr u32 MOST_PLAIN_WEIGHTS = 128, MOST_CODED_BYTES = 127;

 public:
  // Counts and ranks the literals' symbols, and returns how many different ones there are.
  DEVICE u32 count(Extent literals) {
    for (u32 symbol = lane_id(); symbol < SYMBOLS; symbol += WARP) histogram[symbol] = 0;
    __syncwarp();  // Each lane adds to counts that other lanes cleared.
    for (u32 at = 8 * lane_id(); at < literals.size; at += 8 * WARP) {
      const u64 bytes = load_bytes<u64>(literals.bytes + at, literals.size - at);
#pragma unroll
      for (u32 i = 0; i < 8; i++) {
        if (at + i < literals.size) atomicAdd(&histogram[u8(bytes >> 8 * i)], 1u);
      }
    }
    __syncwarp();  // The ranking reads every count.
    return rank_symbols();
  }

  // Builds the code for the `leaves` symbols that were counted, which are at least two. Returns
  // false if the format cannot describe it.
  DEVICE bool build(u32 leaves) {
    if (lane_id() == 0) merge_nodes(leaves);
    __syncwarp();  // Each lane climbs the tree that the first lane built.
    count_depths(leaves);
    __syncwarp();  // The first lane reads every lane's depths.
    if (lane_id() == 0) {
      limit_lengths();
      assign_weights();
      assign_codes();
      describe_weights();
    }
    __syncwarp();  // Each lane reads the codes and the description.
    return description_size != 0;
  }

  // The bytes of the description, and of the literals' codes without their padding.
  DEVICE u32 coded_size() const {
    u32 bits = 0;
    for (u32 symbol = lane_id(); symbol < SYMBOLS; symbol += WARP) {
      bits += histogram[symbol] * code_of(symbol).count;
    }
    return description_size + __reduce_add_sync(ALL_LANES, bits) / 8;
  }

  DEVICE void write_description(ByteWriter& out) const {
    out.append(description, description_size);
  }

  // The last literal is written first. Each lane takes 8 at a time, as two halves.
  DEVICE void write_stream(Extent literals, WarpBitWriter bits) const {
    for (u32 done = 0; done < literals.size; done += 8 * WARP) {
      const u32 end = literals.size - lesser(literals.size, done + 8 * lane_id());
      const u32 count = lesser(end, 8u);
      const u64 bytes = load_bytes<u64>(literals.bytes + end - count, count);
      Bits halves[2];
#pragma unroll
      for (u32 i = 8; i-- > 0;) {
        if (i < count) halves[i / 4] = halves[i / 4].then(code_of(u8(bytes >> 8 * i)));
      }
      bits.append(halves[1], halves[0]);
    }
    bits.finish();
  }

 private:
  u32 histogram[SYMBOLS];
  u8 ranked[SYMBOLS];  // The symbols that occur, the rarest first. These are the tree's leaves.
  // The tree's nodes are its leaves and then its inner nodes, of which the last is the root.
  u32 node_counts[2 * SYMBOLS];
  u16 parents[2 * SYMBOLS];
  u32 codes_of_length[LONGEST_CODE + 1];

  u8 weights[SYMBOLS];
  u32 longest, last_symbol;
  u32 cursors[LONGEST_CODE + 1];  // The next entry of a decoder's table for each weight.
  u16 codes[SYMBOLS];             // Each code lies above 4 bits of its length.

  u32 weight_histogram[LONGEST_CODE + 1];
  Distribution weight_distribution;
  FseEncoder<HuffmanTree::MOST_WEIGHT_LOG> weight_encoder;
  u8 description[SYMBOLS];  // A coded weight takes at most 6 bits, and their table 16 bytes.
  u32 description_size;

  DEVICE Bits code_of(u32 symbol) const { return {u32(codes[symbol] >> 4), codes[symbol] & 15u}; }

  // A symbol's rank is the number of symbols that occur and come before it.
  DEVICE u32 rank_symbols() {
    constexpr u32 PER_LANE = SYMBOLS / WARP;
    // The key of an absent symbol wraps around, and so exceeds those of the others.
    const auto key_of = [&](u32 symbol) { return (histogram[symbol] - 1) * SYMBOLS + symbol; };
    u32 keys[PER_LANE], ranks[PER_LANE] = {}, leaves = 0;
#pragma unroll
    for (u32 i = 0; i < PER_LANE; i++) keys[i] = key_of(i * WARP + lane_id());
    for (u32 other = 0; other < SYMBOLS; other++) {
      leaves += histogram[other] != 0;
#pragma unroll
      for (u32 i = 0; i < PER_LANE; i++) ranks[i] += key_of(other) < keys[i];
    }
#pragma unroll
    for (u32 i = 0; i < PER_LANE; i++) {
      const u32 symbol = i * WARP + lane_id();
      ranked[ranks[i]] = symbol;
      node_counts[ranks[i]] = histogram[symbol];
      weights[symbol] = 0;
      codes[symbol] = 0;
    }
    __syncwarp();  // The first lane builds the code from what all lanes wrote.
    return leaves;
  }

  // Inner nodes arise in ascending order, so the rarest node is the next leaf or the next of them.
  DEVICE void merge_nodes(u32 leaves) {
    u32 leaf = 0, inner = leaves;
    for (u32 parent = leaves; parent < 2 * leaves - 1; parent++) {
      u32 sum = 0;
      for (u32 i = 0; i < 2; i++) {
        const bool is_leaf =
            leaf < leaves && (inner == parent || node_counts[leaf] <= node_counts[inner]);
        const u32 child = is_leaf ? leaf++ : inner++;
        parents[child] = parent;
        sum += node_counts[child];
      }
      node_counts[parent] = sum;
    }
    for (u32& count : codes_of_length) count = 0;
  }

  // Leaves that lie too deep count as having the longest code.
  DEVICE void count_depths(u32 leaves) {
    const u32 root = 2 * leaves - 2;
    for (u32 leaf = lane_id(); leaf < leaves; leaf += WARP) {
      u32 depth = 0;
      for (u32 node = leaf; node != root && depth < LONGEST_CODE; node = parents[node]) depth++;
      atomicAdd(&codes_of_length[depth], 1u);
    }
  }

  // The codes that were cut short take more entries than a decoder's table has. Each round frees
  // one entry, by making one of the longest codes the sibling of a shorter one.
  DEVICE void limit_lengths() {
    u32 entries = 0;
    for (u32 length = 1; length <= LONGEST_CODE; length++) {
      entries += codes_of_length[length] << (LONGEST_CODE - length);
    }
    for (; entries > 1 << LONGEST_CODE; entries--) {
      u32 length = LONGEST_CODE - 1;
      while (codes_of_length[length] == 0) length--;
      codes_of_length[length]--;
      codes_of_length[length + 1] += 2;
      codes_of_length[LONGEST_CODE]--;
    }
  }

  // The rarest symbols get the longest codes, whose weight is 1.
  DEVICE void assign_weights() {
    for (longest = LONGEST_CODE; codes_of_length[longest] == 0;) longest--;
    for (u32 weight = 1, leaf = 0, entry = 0; weight <= longest; weight++) {
      const u32 count = codes_of_length[longest + 1 - weight];
      for (u32 i = 0; i < count; i++) weights[ranked[leaf++]] = weight;
      cursors[weight] = entry;
      entry += count << (weight - 1);
    }
  }

  // A code is the common prefix of the entries that `HuffmanTree` gives its symbol.
  DEVICE void assign_codes() {
    for (u32 symbol = 0; symbol < SYMBOLS; symbol++) {
      const u32 weight = weights[symbol];
      if (weight == 0) continue;
      codes[symbol] = cursors[weight] >> (weight - 1) << 4 | (longest + 1 - weight);
      cursors[weight] += 1u << (weight - 1);
      last_symbol = symbol;
    }
  }

  // Takes the shorter form. Both leave out the last symbol's weight, which follows from the others.
  DEVICE void describe_weights() {
    const u32 count = last_symbol, coded = count >= 2 ? write_coded_weights(count) : ~0u;
    if (count <= MOST_PLAIN_WEIGHTS && divide_up(count, 2) <= coded) {
      description[0] = MOST_CODED_BYTES + count;
      for (u32 i = 0; i < count; i += 2) {
        description[1 + i / 2] = weights[i] << 4 | (i + 1 < count ? weights[i + 1] : 0);
      }
      description_size = 1 + divide_up(count, 2);
    } else {
      description[0] = u8(coded);
      description_size = coded <= MOST_CODED_BYTES ? 1 + coded : 0;
    }
  }

  // Two states take turns. Returns the number of bytes, which follow the description's first.
  DEVICE u32 write_coded_weights(u32 count) {
    for (u32& occurrences : weight_histogram) occurrences = 0;
    for (u32 i = 0; i < count; i++) weight_histogram[weights[i]]++;
    // No weight may have every state, so a lone one gets a neighbour that is never coded.
    if (weight_histogram[weights[0]] == count) weight_histogram[weights[0] == 0] = 1;
    fit(weight_distribution, weight_histogram, LONGEST_CODE + 1, HuffmanTree::MOST_WEIGHT_LOG);

    SerialBitWriter out(description + 1);
    describe(weight_distribution, out);
    auto& encoder = weight_encoder;
    encoder.build(weight_distribution);
    u32 later = encoder.last_state(encoder[weights[count - 1]]);
    u32 earlier = encoder.last_state(encoder[weights[count - 2]]);
    for (u32 i = count - 2; i-- > 0;) {
      u32 state = later;
      out.append(encoder.encode(encoder[weights[i]], state));
      later = earlier;
      earlier = state;
    }
    out.append(encoder.bits_of(later).then(encoder.bits_of(earlier)).then(Bits::end_mark()));
    return out.align();
  }
};

}  // namespace compression
