// Builds one level of a wavelet matrix. Both kernels have a warp for each of its `words`.
#include "tuning.h"
#include "wavelet.cuh"

// Counts the symbols of each word that have `bit` set.
KERNEL(THREADS) count_level(const u32* symbols, u32 length, u32 bit, u32 words, u64* ones) {
  const u64 i = thread_in_grid();
  const u32 bits = __ballot_sync(ALL_LANES, i < length && symbols[i] >> bit & 1);
  if (lane_id() == 0 && i / 32 < words) ones[i / 32] = __popc(bits);
}

// Writes the level of `bit`, and the symbols in the next level's order. `ones_before` is the
// exclusive sum of what count_level wrote.
KERNEL(THREADS)
split_level(const u32* symbols, u32 length, u32 bit, u32 words, const u64* ones_before,
            LevelWord* level, u32* next) {
  const u64 i = thread_in_grid();
  const u32 symbol = i < length ? symbols[i] : 0;
  const u32 bits = __ballot_sync(ALL_LANES, symbol >> bit & 1);
  if (i / 32 >= words) return;
  const u32 before_word = u32(ones_before[i / 32]);
  if (lane_id() == 0) level[i / 32] = {bits, before_word};
  if (i >= length) return;
  const u32 ones = before_word + __popc(bits & lanes_below());
  const u32 zeros = length - u32(ones_before[words - 1]);
  next[symbol >> bit & 1 ? zeros + ones : u32(i) - ones] = symbol;
}
