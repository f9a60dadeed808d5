// XXH64 with a seed of zero, which is the checksum of Zstandard's frames and the hash of Parquet's
// Bloom filters.
#pragma once

#include "relay.cuh"

// A relay's job: the stripes of 32 bytes. Four walkers each fold one word of every stripe.
class Xxh64 {
  static constexpr u64 PRIME_1 = 0x9e3779b185ebca87, PRIME_2 = 0xc2b2ae3d27d4eb4f,
                       PRIME_3 = 0x165667b19e3779f9, PRIME_4 = 0x85ebca77c2b2ae63,
                       PRIME_5 = 0x27d4eb2f165667c5;
  static constexpr u32 LANES = 4, ROUND = 8 * WARP;

 public:
  DEVICE explicit Xxh64(Extent input) : input(input) {}

  DEVICE u64 hash() {
    relay(divide_up(words, ROUND), *this);
    __shared__ u64 all_sums[RELAY_JOBS][LANES];
    auto& sums = all_sums[my_job()];
    if (is_walker() && lane_in_job() < LANES) sums[lane_in_job()] = sum;
    __syncthreads();  // Everyone reads the four sums.
    return hash_from(sums);
  }

  // The hash of a short input, by one thread.
  static DEVICE u64 hash_alone(Extent input) {
    const Xxh64 job(input);
    u64 sums[LANES] = {first_sum(0), first_sum(1), first_sum(2), first_sum(3)};
    for (u32 stripe = 0; stripe < job.words; stripe += LANES) {
#pragma unroll
      for (u32 lane = 0; lane < LANES; lane++) {
        sums[lane] = fold(sums[lane], load_bytes<u64>(input.bytes + 8 * (stripe + lane)) * PRIME_2);
      }
    }
    return job.hash_from(sums);
  }

  DEVICE void fetch(u32 round) const {
#pragma unroll
    for (u32 row = 0; row < ROUND; row += WARP) {
      const u32 word = lesser(round * ROUND + row + lane_id(), words - 1);
      products(round)[row + lane_id()] = load_bytes<u64>(input.bytes + 8 * word) * PRIME_2;
    }
  }

  DEVICE void walk(u32 round) {
    if (lane_in_job() >= LANES) return;
    const u32 length = lesser(ROUND, words - round * ROUND);
#pragma unroll 8
    for (u32 i = lane_in_job(); i < length; i += LANES) sum = fold(sum, products(round)[i]);
  }

  DEVICE void finish(u32) const {}

 private:
  const Extent input;
  const u32 words = input.size / (8 * LANES) * LANES;
  u64 sum = first_sum(lane_in_job());

  static DEVICE u64 first_sum(u32 lane) {
    return lane == 0 ? PRIME_1 + PRIME_2 : lane == 1 ? PRIME_2 : lane == 2 ? 0 : 0 - PRIME_1;
  }

  static DEVICE u64* products(u32 round) {
    __shared__ u64 memory[RELAY_JOBS][2][ROUND];
    return memory[my_job()][round % 2];
  }

  static DEVICE u64 rotate(u64 word, u32 bits) { return word << bits | word >> (64 - bits); }
  static DEVICE u64 fold(u64 sum, u64 product) { return rotate(sum + product, 31) * PRIME_1; }

  DEVICE u64 hash_from(const u64 (&sums)[LANES]) const {
    u64 hash = PRIME_5;
    if (words > 0) {
      hash = rotate(sums[0], 1) + rotate(sums[1], 7) + rotate(sums[2], 12) + rotate(sums[3], 18);
      for (const u64 sum : sums) hash = (hash ^ fold(0, sum * PRIME_2)) * PRIME_1 + PRIME_4;
    }
    hash = with_rest(hash + input.size);
    hash = (hash ^ hash >> 33) * PRIME_2;
    hash = (hash ^ hash >> 29) * PRIME_3;
    return hash ^ hash >> 32;
  }

  // Adds what follows the last stripe.
  DEVICE u64 with_rest(u64 hash) const {
    u32 at = 8 * words;
    for (; at + 8 <= input.size; at += 8) {
      hash ^= fold(0, load_bytes<u64>(input.bytes + at) * PRIME_2);
      hash = rotate(hash, 27) * PRIME_1 + PRIME_4;
    }
    if (at + 4 <= input.size) {
      hash = rotate(hash ^ input.word_at(at) * PRIME_1, 23) * PRIME_2 + PRIME_3;
      at += 4;
    }
    for (; at < input.size; at++) hash = rotate(hash ^ input[at] * PRIME_5, 11) * PRIME_1;
    return hash;
  }
};
