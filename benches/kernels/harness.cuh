// Random input, timing and checking, for the programs that race our kernels against CUB's.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "../../kernels/platform.cuh"

constexpr u32 LENGTH = 1 << 28;

#define CHECK(call)                                                     \
  if (const cudaError_t error = (call); error != cudaSuccess) {         \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
    std::exit(1);                                                       \
  }

template <class T>
struct Array {
  T* data;
  size_t length;

  explicit Array(size_t length) : length(length) { CHECK(cudaMalloc(&data, length * sizeof(T))); }
  explicit Array(const std::vector<T>& values) : Array(values.size()) {
    CHECK(cudaMemcpy(data, values.data(), length * sizeof(T), cudaMemcpyHostToDevice));
  }
  Array(const Array&) = delete;
  ~Array() { cudaFree(data); }

  void clear() const { CHECK(cudaMemsetAsync(data, 0, length * sizeof(T))); }
  T first() const {
    T value;
    CHECK(cudaMemcpy(&value, data, sizeof value, cudaMemcpyDeviceToHost));
    return value;
  }
};

// SplitMix64 of each position.
template <class Word>
__global__ void fill(Word* words, u32* rows) {
  const u64 i = thread_in_grid();
  u64 bits = (i + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  words[i] = Word(bits ^ bits >> 31);
  rows[i] = u32(i);
}

template <class T>
__global__ void count_differences(const T* a, const T* b, u32* count) {
  if (a[thread_in_grid()] != b[thread_in_grid()]) atomicAdd(count, 1u);
}

template <class T>
void expect_equal(const Array<T>& ours, const Array<T>& theirs) {
  const Array<u32> count(std::vector<u32>{0});
  count_differences<<<LENGTH / 256, 256>>>(ours.data, theirs.data, count.data);
  if (count.first() == 0) return;
  std::fprintf(stderr, "%u results differ from CUB's\n", count.first());
  std::exit(1);
}

template <class Word>
struct Pairs {
  Array<Word> words{LENGTH};
  Array<u32> rows{LENGTH};

  void randomize() const { fill<<<LENGTH / 256, 256>>>(words.data, rows.data); }
  void expect(const Pairs& theirs) const {
    expect_equal(words, theirs.words);
    expect_equal(rows, theirs.rows);
  }
};

// The median of five runs after one to warm up, in milliseconds. `prepare` is not timed.
template <class Prepare, class Work>
float median_time(Prepare prepare, Work work) {
  cudaEvent_t start, end;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&end));
  std::vector<float> times(6);
  for (float& time : times) {
    prepare();
    CHECK(cudaEventRecord(start));
    work();
    CHECK(cudaEventRecord(end));
    CHECK(cudaEventSynchronize(end));
    CHECK(cudaGetLastError());
    CHECK(cudaEventElapsedTime(&time, start, end));
  }
  std::sort(times.begin() + 1, times.end());
  return times[3];
}

template <class Work>
float median_time(Work work) {
  return median_time([] {}, work);
}

inline void report(const char* name, float ours, float cub) {
  std::printf("| %s | %.1f | %.1f | %.2f |\n", name, LENGTH / ours / 1e6, LENGTH / cub / 1e6,
              cub / ours);
}
