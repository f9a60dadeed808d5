#include "cub.cuh"

#include <cub/cub.cuh>

#include "harness.cuh"

namespace {

// Enough scratch space for every peer, allocated outside the timings.
size_t scratch_bytes = size_t(6) << 30;
void* scratch() {
  static const Array<char> bytes(scratch_bytes);
  return bytes.data;
}

}  // namespace

template <class Word>
void Cub<Word>::radix_sort() const {
  CHECK(cub::DeviceRadixSort::SortPairs(scratch(), scratch_bytes, in_words, out_words, in_rows,
                                        out_rows, int(LENGTH)));
}

template <class Word>
void Cub<Word>::merge_sort() const {
  CHECK(cub::DeviceMergeSort::SortPairsCopy(scratch(), scratch_bytes, in_words, in_rows, out_words,
                                            out_rows, int(LENGTH), cuda::std::less<Word>()));
}

template <class Word>
void Cub<Word>::segmented_sort(const u32* offsets, u32 segments) const {
  const int* begins = reinterpret_cast<const int*>(offsets);
  CHECK(cub::DeviceSegmentedSort::StableSortPairs(scratch(), scratch_bytes, in_words, out_words,
                                                  in_rows, out_rows, LENGTH, segments, begins,
                                                  begins + 1));
}

template <class Word>
void Cub<Word>::inclusive_sum() const {
  CHECK(cub::DeviceScan::InclusiveSum(scratch(), scratch_bytes, in_words, out_words, int(LENGTH)));
}

template struct Cub<u32>;
template struct Cub<u64>;
