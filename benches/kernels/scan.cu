// The prefix sum beside CUB's. The launch is that of src/device/kernels/fold.rs.
#include "../../kernels/fold.cu"
#include "cub.cuh"
#include "harness.cuh"

int main() {
  constexpr u32 TILES = (LENGTH - 1) / (THREADS * ScanTile<Sum<u64>>::ITEMS) + 1;
  const Pairs<u64> input, ours, theirs;
  const Array<u64> status(2 * (1 + TILES));
  input.randomize();

  const float our_time = median_time(
      [&] { ours.randomize(); },
      [&] {
        status.clear();
        scan_sum_64<<<TILES, THREADS>>>({ours.words.data, nullptr, status.data, LENGTH, 0, 0}, {});
      });
  const Cub<u64> cub{input.words.data, nullptr, theirs.words.data, nullptr};
  const float cub_time = median_time([&] { cub.inclusive_sum(); });
  expect_equal(ours.words, theirs.words);
  report("inclusive sum, u64", our_time, cub_time);
}
