// Undirected graphs, made on the device and laid out as src/algorithms/bfs/graph.rs has them.
#pragma once

#include <numeric>

#include "../../kernels/graph.cu"
#include "../../kernels/radix_sort.cu"
#include "harness.cuh"

template <class T>
std::vector<T> to_host(const Array<T>& array) {
  std::vector<T> values(array.length);
  CHECK(cudaMemcpy(values.data(), array.data, array.length * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

inline u32 blocks_for(size_t threads) { return (threads + THREADS - 1) / THREADS; }

DEVICE u64 mix(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

// Graph500's generator, with A = 0.57, B = C = 0.19, and the ids permuted. `ends` gets all sources,
// then all targets.
__global__ void draw_kronecker(u32 scale, const u32* permutation, u32 edges, u32* ends) {
  const u64 edge = thread_in_grid();
  if (edge >= edges) return;
  u32 source = 0, target = 0;
  for (u32 bit = 0; bit < scale; bit++) {
    const u32 percent = mix((edge * scale + bit + 1) * 0x9e3779b97f4a7c15) % 100;
    source |= u32(percent >= 76) << bit;
    target |= u32((percent >= 57 && percent < 76) || percent >= 95) << bit;
  }
  ends[edge] = permutation[source];
  ends[edges + edge] = permutation[target];
}

__global__ void draw_grid(u32 side, u32 edges, u32* ends) {
  const u32 edge = thread_in_grid(), line = edge / 2 / (side - 1), step = edge / 2 % (side - 1);
  if (edge >= edges) return;
  ends[edge] = edge % 2 ? line * side + step : step * side + line;
  ends[edges + edge] = ends[edge] + (edge % 2 ? 1 : side);
}

__global__ void mark_used(const u32* ends, u32 length, u32* used) {
  if (thread_in_grid() < length) used[ends[thread_in_grid()]] = 1;
}

__global__ void renumber(const u32* ends, u32 length, const u32* numbers, u32* from, u32* to) {
  const u32 i = thread_in_grid();
  if (i < length) from[i] = to[(i + length / 2) % length] = numbers[ends[i]];
}

// Stable, and in place, since the passes are even in number.
inline void sort_pairs(const Array<u32>& words, const Array<u32>& rows) {
  constexpr u32 PASSES = 4, SHARED = sizeof(RadixTile<u32, RADIX_ITEMS_32>::Shared);
  CHECK(cudaFuncSetAttribute(radix_pass_32, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED));
  const u32 length = words.length, tiles = (length - 1) / (RADIX_THREADS * RADIX_ITEMS_32) + 1;
  const Array<u32> spare_words(length), spare_rows(length);
  const Array<u32> counts(PASSES * DIGITS), status(tiles * DIGITS + 1);
  u32 *word_sides[] = {words.data, spare_words.data}, *row_sides[] = {rows.data, spare_rows.data};
  counts.clear();
  count_digits_32<<<(length - 1) / (THREADS * FOLD_ITEMS) + 1, THREADS>>>(words.data, length,
                                                                          PASSES, counts.data);
  for (u32 pass = 0; pass < PASSES; pass++) {
    const u32 from = pass % 2, to = 1 - from;
    status.clear();
    radix_pass_32<<<tiles, RADIX_THREADS, SHARED>>>(
        {word_sides[from], row_sides[from], word_sides[to], row_sides[to],
         counts.data + pass * DIGITS, status.data, length, pass * DIGIT_BITS});
  }
}

// Ids that are in no edge get no number.
struct Graph {
  const std::vector<u32> numbers;
  const u32 vertices = numbers.back();
  const Array<u32> offsets{vertices + 1}, neighbours;

  Graph(const Array<u32>& ends, u32 ids) : numbers(number(ends, ids)), neighbours(ends.length) {
    const u32 length = ends.length;
    const Array<u32> owners(length), on_device(numbers);
    renumber<<<blocks_for(length), THREADS>>>(ends.data, length, on_device.data, owners.data,
                                              neighbours.data);
    sort_pairs(neighbours, owners);
    sort_pairs(owners, neighbours);
    offsets.clear();
    add_offsets<<<blocks_for(vertices + 1), THREADS>>>(owners.data, length, vertices, offsets.data);
  }

  static std::vector<u32> number(const Array<u32>& ends, u32 ids) {
    const Array<u32> used(ids + 1);
    used.clear();
    mark_used<<<blocks_for(ends.length), THREADS>>>(ends.data, ends.length, used.data);
    std::vector<u32> numbers = to_host(used);
    std::exclusive_scan(numbers.begin(), numbers.end(), numbers.begin(), 0u);
    return numbers;
  }
};
