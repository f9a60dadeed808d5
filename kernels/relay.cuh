// Serial work at the least latency, for several jobs at once. One warp walks all the jobs a round
// at a time, so that they share its instructions, and touches only shared memory. Meanwhile each
// job has a warp of its own, which fetches the next round's input and finishes the last round.
#pragma once

#include <bit>

#include "bytes.cuh"
#include "tuning.h"

constexpr u32 RELAY_THREADS = (1 + RELAY_JOBS) * WARP;

DEVICE bool is_walker() { return warp_id() == 0; }
DEVICE u32 my_job() { return is_walker() ? lane_id() % RELAY_JOBS : warp_id() - 1; }
// Among the job's lanes in this warp.
DEVICE u32 lane_in_job() { return is_walker() ? lane_id() / RELAY_JOBS : lane_id(); }

// Has `lanes` walkers of each job call `prepare(lane)`. Returns whether all of this job's
// succeeded.
template <class Prepare>
DEVICE bool prepare_relay(u32 lanes, Prepare prepare) {
  __shared__ bool is_ready[RELAY_JOBS];
  if (is_walker()) {
    const bool fails = lane_in_job() < lanes && !prepare(lane_in_job());
    constexpr u32 FIRST_JOBS_LANES = ALL_LANES / ((1u << RELAY_JOBS) - 1);
    const u32 failed = __ballot_sync(ALL_LANES, fails) & FIRST_JOBS_LANES << my_job();
    if (lane_in_job() == 0) is_ready[my_job()] = failed == 0;
  }
  __syncthreads();  // Everyone reads what the walkers have prepared.
  return is_ready[my_job()];
}

// The job's walkers call `walk(round)`, and its own warp `fetch(round)` and `finish(round)`.
template <class Job>
DEVICE void relay(u32 rounds, Job& job) {
  __shared__ u32 rounds_of[RELAY_JOBS];
  if (threadIdx.x < RELAY_JOBS) rounds_of[threadIdx.x] = rounds;
  __syncthreads();  // All stay until the longest job is done.
  u32 most = 0;
  for (const u32 its : rounds_of) most = greater(most, its);

  for (u32 round = 0; round < most + 2; round++) {
    if (is_walker()) {
      if (round - 1 < rounds) job.walk(round - 1);
    } else {
      if (round < rounds) job.fetch(round);
      if (round - 2 < rounds) job.finish(round - 2);
    }
    __syncthreads();  // Each round passes on.
  }
}

// The bits below the highest one that is set, or -1 if the last byte has none.
DEVICE i32 bits_below_mark(Extent stream) {
  const u32 last = stream.size > 0 ? stream[stream.size - 1] : 0;
  return last != 0 ? i32(8 * (stream.size - 1) + highest_bit(last)) : -1;
}

// A stream that a relay reads from its end, at most ROUND_BITS a round. A ring holds the bits of
// the three rounds under way. Positions fall, and a damaged stream's may fall below its first bit.
template <u32 ROUND_BITS, u32 LANES>
class BackwardBits {
  static constexpr u32 WORDS = std::bit_ceil(3 * ROUND_BITS / 32 + 6);

 public:
  struct Shared {
    u32 ring[WORDS + 2];  // Its first two words are repeated at the end.
    i32 positions[2];     // After the last even round, and the last odd one.
  };

  const i32 first;
  i32 position;

  // LANES lanes of the job's warp fetch a stream, at even strides.
  DEVICE BackwardBits(Extent stream, Shared& shared)
      : first(8 * (reinterpret_cast<u64>(stream.bytes) % 4)),
        position(bits_below_mark(stream)),
        shared(shared),
        words(reinterpret_cast<const u32*>(stream.bytes - first / 8)) {
    if (position >= 0) position += first;
    next_word = (position >> 5) - i32(lane_id() / (WARP / LANES));
    ahead = load();
  }

  // The 32 bits below a position, or with `skipped` those below them. The highest is read first.
  DEVICE u32 below(i32 at, bool skipped = false) const {
    const u32* pair = shared.ring + u32(at) / 32 % WORDS + !skipped;
    return shift_down(pair[0], pair[1], at);
  }

  DEVICE u32 read(i32& at, u32 count) const {
    const u32 bits = shift_up(below(at), 0, count);
    at -= count;
    return bits;
  }

  DEVICE void end_round(u32 round) const { shared.positions[round % 2] = position; }

  DEVICE void fetch(u32 round) {
    const i32 known = round < 2 ? position : shared.positions[round % 2];
    while (next_word >= ((known - i32(2 * ROUND_BITS)) >> 5) - 2) {
      const u32 slot = u32(next_word + 2) % WORDS;
      shared.ring[slot] = ahead;
      if (slot < 2) shared.ring[WORDS + slot] = ahead;
      next_word -= LANES;
      ahead = load();
    }
  }

 private:
  Shared& shared;
  const u32* words;
  i32 next_word;
  u32 ahead;  // That word, whose load is under way.

  DEVICE u32 load() const { return next_word >= 0 ? in_global(words)[next_word] : 0; }
};
