// A count and a sum of 60 million rows by a scattered 64-bit key, in random order, for several
// numbers of groups. The launches are those of src/algorithms/aggregation/ for one table, except
// that the number of groups, and not of rows, decides here whether the rows are partitioned.
#include <functional>
#include <numeric>

#include "../../kernels/accumulate.cu"
#include "../../kernels/bitmap.cu"
#include "../../kernels/fold.cu"
#include "../../kernels/gather.cu"
#include "../../kernels/hash_groups.cu"
#include "../../kernels/partition.cu"
#include "harness.cuh"

constexpr u32 ROWS = 60'000'000, WORDS = ROWS / 32 + 1, ROW_BITS = 26;
constexpr u32 MOST_UNPARTITIONED_GROUPS = 1'000'000;

constexpr u32 blocks_for(u32 things, u32 per_block = THREADS) {
  return (things - 1) / per_block + 1;
}

__global__ void draw(u32 groups, u64* keys, u64* values) {
  const u64 row = thread_in_grid(), random = mix(mix(1, row), 2);
  if (row < ROWS) keys[row] = mix(mix(3, random % groups), 4);
  if (row < ROWS) values[row] = mix(random, 5) >> 44;
}

template <class T>
u64 total(const T* from, size_t length) {
  std::vector<T> values(length);
  CHECK(cudaMemcpy(values.data(), from, length * sizeof(T), cudaMemcpyDeviceToHost));
  return std::accumulate(values.begin(), values.end(), 0ull);
}

KeyColumns key_of(const u64* keys) {
  return {{{reinterpret_cast<const u8*>(keys), nullptr, nullptr, 8, KeyLayout::Fixed}}, 1};
}

int main() {
  const Array<u64> keys(ROWS), values(ROWS), moved_keys(ROWS), moved_values(ROWS), group_keys(ROWS);
  const Array<u64> starts(blocks_for(WORDS) + 1), status(16), counts(ROWS), sums(2 * ROWS);
  const Array<u32> hashes(ROWS), moved_hashes(ROWS), counters(2 * THREADS);
  const Array<Move> list(ROWS);
  const Array<u32> slots(2 * ROWS), leaders(ROWS), bits(WORDS), ranks(WORDS), positions(ROWS);
  std::printf(
      "| keys | groups | partition | find | number | gather keys | accumulate | all, ms |\n");
  std::printf("|--:|--:|--:|--:|--:|--:|--:|--:|\n");

  for (const u32 distinct : {1u, 4u, 1000u, 100'000u, 2'000'000u, 15'000'000u, ROWS, ~0u}) {
    draw<<<blocks_for(ROWS), THREADS>>>(distinct, keys.data, values.data);
    const bool moves = distinct > MOST_UNPARTITIONED_GROUPS;
    const u64 *key = moves ? moved_keys.data : keys.data,
              *value = moves ? moved_values.data : values.data;
    u32 groups = 0;

    auto partition = [&] {
      if (!moves) return;
      const u32 tiles = blocks_for(ROWS, THREADS * PARTITION_ITEMS);
      counters.clear();
      hash_rows<<<tiles, THREADS>>>(key_of(keys.data), ROWS, hashes.data, counters.data);
      list_moves<<<tiles, THREADS>>>(hashes.data, ROWS, counters.data, counters.data + THREADS,
                                     list.data, moved_hashes.data);
      move_values<<<tiles, THREADS>>>(keys.data, 8, 1, list.data, ROWS, moved_keys.data);
      move_values<<<tiles, THREADS>>>(values.data, 8, 1, list.data, ROWS, moved_values.data);
    };
    auto find = [&] {
      slots.clear();
      find_leaders<<<blocks_for(ROWS + 1), THREADS>>>(
          key_of(key), moves ? moved_hashes.data : nullptr, ROWS, {slots.data, 2 * ROWS, ROW_BITS},
          leaders.data, bits.data);
    };
    auto number = [&] {
      starts.clear();
      status.clear();
      count_bits<<<blocks_for(WORDS), THREADS>>>(bits.data, WORDS, starts.data);
      const u32 length = starts.length,
                tiles = blocks_for(length, THREADS * ScanTile<Sum<u64>>::ITEMS);
      scan_sum_64<<<tiles, THREADS>>>({starts.data, nullptr, status.data, length, 0, 1}, {});
      groups = total(starts.data + length - 1, 1);
      list_bits<<<blocks_for(WORDS), THREADS>>>(bits.data, WORDS, starts.data, ranks.data,
                                                positions.data);
      number_groups<<<blocks_for(ROWS), THREADS>>>(ROWS, {bits.data, ranks.data, positions.data},
                                                   leaders.data);
    };
    auto gather_keys = [&] {
      gather_values<<<blocks_for(groups), THREADS>>>(key, 8, 1, positions.data, groups,
                                                     group_keys.data);
    };
    auto add = [&] {
      CHECK(cudaMemsetAsync(counts.data, 0, 8ull * groups));
      CHECK(cudaMemsetAsync(sums.data, 0, 16ull * groups));
      const Accumulators all{{{.states = reinterpret_cast<u32*>(counts.data),
                               .digits = 1,
                               .stride = 2,
                               .operation = Accumulation::Count},
                              {.values = reinterpret_cast<const u8*>(value),
                               .states = reinterpret_cast<u32*>(sums.data),
                               .width = 8,
                               .digits = 4,
                               .stride = 4,
                               .operation = Accumulation::SumSigned}},
                             leaders.data,
                             ROWS,
                             groups};
      accumulate<<<dim3(blocks_for(ROWS, ACCUMULATE_TILE), 2), THREADS>>>(all);
    };

    const std::function<void()> steps[] = {partition, find, number, gather_keys, add};
    auto up_to = [&](size_t end) { std::for_each(steps, steps + end, [](auto& step) { step(); }); };
    const float whole = median_time([&] { up_to(5); });
    if (total(counts.data, groups) != ROWS ||
        total(sums.data, 2ull * groups) != total(values.data, ROWS)) {
      std::fprintf(stderr, "the groups' totals are wrong\n");
      return 1;
    }
    std::printf("| %u | %u |", distinct, groups);
    for (size_t step = 0; step < 5; step++)
      std::printf(" %.2f |", median_time([&] { up_to(step); }, steps[step]));
    std::printf(" %.2f |\n", whole);
  }
}
