// The radix sort beside CUB's. The launches are those of src/algorithms/radix_sort.rs.
#include "../../kernels/radix_sort.cu"
#include "cub.cuh"
#include "harness.cuh"

template <class Word, u32 ITEMS>
void race(const char* name, void (*count)(const Word*, u32, u32, u32*),
          void (*move)(RadixPass<Word>)) {
  constexpr u32 PASSES = sizeof(Word);
  constexpr u32 TILES = (LENGTH - 1) / (RADIX_THREADS * ITEMS) + 1;
  constexpr u32 SHARED = sizeof(typename RadixTile<Word, ITEMS>::Shared);
  CHECK(cudaFuncSetAttribute(move, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED));
  const Pairs<Word> input, sides[2], theirs;
  const Array<u32> counts(PASSES * DIGITS), status(TILES * DIGITS + 1);
  input.randomize();

  const float ours = median_time([&] {
    counts.clear();
    count<<<LENGTH / (THREADS * FOLD_ITEMS), THREADS>>>(input.words.data, LENGTH, PASSES,
                                                        counts.data);
    const Pairs<Word>* from = &input;
    for (u32 pass = 0; pass < PASSES; pass++) {
      const Pairs<Word>* to = &sides[pass % 2];
      status.clear();
      move<<<TILES, RADIX_THREADS, SHARED>>>({from->words.data, from->rows.data, to->words.data,
                                              to->rows.data, counts.data + pass * DIGITS,
                                              status.data, LENGTH, pass * DIGIT_BITS});
      from = to;
    }
  });
  const Cub<Word> cub{input.words.data, input.rows.data, theirs.words.data, theirs.rows.data};
  const float cubs = median_time([&] { cub.radix_sort(); });
  sides[1].expect(theirs);
  report(name, ours, cubs);
}

int main() {
  race<u32, RADIX_ITEMS_32>("radix sort, u32 + u32", count_digits_32, radix_pass_32);
  race<u64, RADIX_ITEMS_64>("radix sort, u64 + u32", count_digits_64, radix_pass_64);
}
