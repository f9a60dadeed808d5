// Parses a piece into literals and matches, for Snappy and for Zstandard.
//
// A warp takes 32 positions at a step, one for each lane. Each lane measures its candidates and
// estimates the bits that the best would save. Then the warp picks matches from left to right.
#pragma once

#include "piece.cuh"

namespace compression {

// The bytes in which matches are sought, as the aligned words that hold them. Reading them takes no
// branch, so that several loads can be in flight.
class Window {
 public:
  static constexpr u32 BYTES_BEFORE = 4;

  const u32 size;

  DEVICE Window(const u8* bytes, u32 size)
      : size(size),
        skew(reinterpret_cast<u64>(bytes) % 4),
        words(reinterpret_cast<const u32*>(bytes - skew)) {}

  // The 8 bytes at `position`. Those beyond the window, which is not empty, are garbage.
  DEVICE u64 operator[](u32 position) const {
    const u32 at = skew + position;
    const u32 first = *word_at(at), second = *word_at(at + 4), third = *word_at(at + 8);
    return shift_down(first, second, 8 * at) | u64(shift_down(second, third, 8 * at)) << 32;
  }

  // The first `count` of those bytes, which is below 8, with zeros for the garbage.
  DEVICE u64 prefix_at(u32 position, u32 count) const {
    return (*this)[position] & ((1ull << 8 * lesser(count, size - lesser(position, size))) - 1);
  }

  // How many of the 8 bytes at `position` precede the first that differs from the one `distance`
  // before it. The count may include garbage.
  DEVICE u32 matching_bytes(u32 position, u32 distance) const {
    const u64 differing = (*this)[position] ^ (*this)[position - distance];
    return differing != 0 ? (__ffsll(differing) - 1) / 8 : 8;
  }

  // How many of the BYTES_BEFORE `position` match in the same way, counting backwards. Near the
  // window's start, none do.
  DEVICE u32 matching_bytes_before(u32 position, u32 distance) const {
    const u32 at = greater(position, distance + BYTES_BEFORE) - BYTES_BEFORE;
    const u32 differing = u32((*this)[at] ^ (*this)[at - distance]);
    return at + BYTES_BEFORE == position ? __clz(differing) / 8 : 0;
  }

  DEVICE void prefetch_at(u32 position) const {
    prefetch(reinterpret_cast<const u8*>(word_at(skew + position)));
  }

 private:
  const u32 skew;
  const u32* const words;

  DEVICE const u32* word_at(u32 at) const {
    return in_global(words) + lesser(at, skew + size - 1) / 4;
  }
};

// Remembers the last position of the window at which each hash was seen. A new hash gives the first
// position, which is harmless: every candidate is compared with the input.
class HashTable {
 public:
  DEVICE void clear() {
    for (u32 i = lane_id(); i < 1 << MATCH_HASH_BITS; i += WARP) positions[i] = 0;
    __syncwarp();  // Each lane looks up entries that other lanes cleared.
  }

  // Enters the lanes' consecutive positions under their keys. Returns the distance to the nearest
  // earlier position with the same hash, as if the lanes had taken turns.
  DEVICE u32 exchange(u64 key, u32 position) {
    const u32 hash = key * 0x9e3779b97f4a7c15 >> (64 - MATCH_HASH_BITS);
    u32 peers = ALL_LANES;
#pragma unroll
    for (u32 bit = 0; bit < MATCH_HASH_BITS; bit++) peers &= lanes_agreeing(hash, 1 << bit);

    const u32 earlier = peers & lanes_below();
    const u32 distance =
        earlier != 0 ? lane_id() - highest_bit(earlier) : position - positions[hash];
    __syncwarp();  // One lane replaces the entry that its peers have just read.
    if (lane_id() == highest_bit(peers)) positions[hash] = u16(position);
    __syncwarp();  // The next step reads the new entries.
    return distance;
  }

 private:
  u16 positions[1 << MATCH_HASH_BITS];
};

// `Costs` has what suits a codec: the bytes to hash, the positions that lazy matching looks ahead,
// and the estimated bits of a literal and of a match.
template <class Costs>
class MatchFinder {
  // Lanes compare bytes up to so far from a step's start. The warp extends a match that gets there.
  static constexpr u32 HORIZON = WARP + 16;
  // Every so many steps without a match lengthen the stride, up to a limit.
  static constexpr u32 MISSES_PER_STRIDE = 16, MOST_STRIDE = 8;

  struct Match {
    u32 end, distance;
    i32 saved_bits;
  };

 public:
  // Matches may reach into the `lead_in` bytes before the piece.
  DEVICE MatchFinder(Extent piece, u32 lead_in, HashTable& table)
      : window(piece.bytes - lead_in, lead_in + piece.size), table(table), parsed(lead_in) {}

  // Writes the piece's sequences, and returns their number.
  DEVICE u32 parse(Sequence* sequences) {
    table.clear();
    for (u32 at = 0; at + WARP <= parsed; at += WARP) look_up(at);

    u32 count = 0, misses = 0;
    for (u32 at = parsed; at + SHORTEST_MATCH <= window.size;) {
      Match match = best_match(at);
      const u32 chosen = choose(at, match);
      if (chosen != 0) {
        extend_last(at, chosen, match);
        write_sequences(at, chosen, match, sequences + count);
        count += __popc(chosen);
      }
      misses = chosen != 0 ? 0 : misses + 1;
      at = greater(parsed, at + WARP * lesser(1 + misses / MISSES_PER_STRIDE, MOST_STRIDE));
    }
    return count;
  }

 private:
  const Window window;
  HashTable& table;
  u32 parsed;             // The end of the last match.
  u32 last_distance = 0;  // The distance of the last match.

  // Enters the positions of the step at `at` in the table, and returns this lane's candidate.
  DEVICE u32 look_up(u32 at) {
    window.prefetch_at(at + HORIZON + 8 * lane_id());
    return table.exchange(window.prefix_at(at + lane_id(), Costs::HASHED_BYTES), at + lane_id());
  }

  DEVICE Match rate(u32 position, u32 end, u32 distance) const {
    if (end < position + SHORTEST_MATCH) return {position, 0, 0};
    const u32 length = end - position;
    const u32 bits = Costs::match_bits(length, distance, distance == last_distance);
    return {end, distance, i32(length * Costs::LITERAL_BITS - bits)};
  }

  // Finds the ends of this lane's two candidates, side by side. A distance of zero stands for none.
  DEVICE void measure(u32 at, Match (&candidates)[2]) const {
    const u32 position = at + lane_id(), limit = lesser(at + HORIZON, window.size);
    for (Match& match : candidates) match.end = position;
    for (u32 next = position; next < limit; next += 8) {
      if (candidates[0].end != next && candidates[1].end != next) break;
      for (Match& match : candidates) {
        const u32 matching = window.matching_bytes(next, match.distance);
        match.end += match.end == next && match.distance != 0 ? matching : 0;
      }
    }
    for (Match& match : candidates) {
      match = rate(position, lesser(match.end, limit), match.distance);
    }
  }

  // The last lane stands in for those beyond it.
  template <class T>
  static DEVICE T from_lane_above(T value, u32 lanes) {
    return __shfl_sync(ALL_LANES, value, lesser(lane_id() + lanes, WARP - 1));
  }

  static DEVICE Match better(Match a, Match b) { return b.saved_bits > a.saved_bits ? b : a; }

  // Of all the lanes' matches that cover this lane's position, the one that reaches furthest. A
  // match also covers the `earlier_bytes` before its own lane's position.
  DEVICE Match furthest_covering(u32 at, Match match, u32 earlier_bytes) const {
    // The greatest of these keys has the last end, and among those the shortest distance.
    const u32 key = (match.end - at) << 24 | u16(~match.distance) << 8 | earlier_bytes;
    u32 furthest = key;
#pragma unroll
    for (u32 lanes = 1; lanes <= Window::BYTES_BEFORE; lanes++) {
      const u32 later = from_lane_above(key, lanes);
      if (u8(later) >= lanes) furthest = greater(furthest, later);
    }
#pragma unroll
    for (u32 lanes = 1; lanes < WARP; lanes *= 2) {
      furthest = greater(furthest, __shfl_up_sync(ALL_LANES, furthest, lanes));
    }
    return rate(at + lane_id(), at + (furthest >> 24), u16(~furthest >> 8));
  }

  // A lane's candidates are the last match's distance, the hash table's, and those of other lanes.
  DEVICE Match best_match(u32 at) {
    const u32 distance = look_up(at);
    const u32 earlier_bytes = window.matching_bytes_before(at + lane_id(), distance);
    Match candidates[] = {{.distance = last_distance}, {.distance = distance}};
    measure(at, candidates);
    const auto [repeated, hashed] = candidates;
    const Match shared = furthest_covering(at, hashed, hashed.distance != 0 ? earlier_bytes : 0);
    return better(better(repeated, hashed), shared);
  }

  // Returns the lanes whose matches are taken. A match yields to a better one that starts just
  // after it, which is known as lazy matching.
  DEVICE u32 choose(u32 at, Match match) const {
    bool is_wanted = match.saved_bits > 0;
#pragma unroll
    for (u32 ahead = 1; ahead < 1 + Costs::LAZY_POSITIONS; ahead++) {
      is_wanted &= from_lane_above(match.saved_bits, ahead) <= match.saved_bits;
    }

    u32 chosen = 0;
    for (u32 wanted = __ballot_sync(ALL_LANES, is_wanted); wanted != 0;) {
      const u32 lane = __ffs(wanted) - 1, next = __shfl_sync(ALL_LANES, match.end, lane) - at;
      chosen |= 1u << lane;
      wanted &= next < WARP ? ALL_LANES << next : 0;
    }
    return chosen;
  }

  // Follows the last chosen match beyond the horizon, with 8 bytes for each lane.
  DEVICE void extend_last(u32 at, u32 chosen, Match& match) const {
    const u32 last = highest_bit(chosen);
    u32 end = __shfl_sync(ALL_LANES, match.end, last);
    if (end < at + HORIZON) return;
    const u32 distance = __shfl_sync(ALL_LANES, match.distance, last);
    for (u32 stopped = 0; stopped == 0;) {
      const u32 mine = end + 8 * lane_id();
      const u32 my_end = lesser(mine + window.matching_bytes(mine, distance), window.size);
      stopped = __ballot_sync(ALL_LANES, my_end < mine + 8);
      end = __shfl_sync(ALL_LANES, my_end, stopped != 0 ? __ffs(stopped) - 1 : WARP - 1);
    }
    if (lane_id() == last) match.end = end;
  }

  DEVICE void write_sequences(u32 at, u32 chosen, Match match, Sequence* to) {
    const u32 position = at + lane_id();
    const u32 literals = position - from_nearest_below(chosen, match.end, parsed);
    if (chosen >> lane_id() & 1) {
      to[__popc(chosen & lanes_below())] = {u16(literals), u16(match.distance),
                                            match.end - position};
    }
    parsed = __shfl_sync(ALL_LANES, match.end, highest_bit(chosen));
    last_distance = __shfl_sync(ALL_LANES, match.distance, highest_bit(chosen));
  }
};

}  // namespace compression
