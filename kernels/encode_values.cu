// What comes before a column's pages are encoded: its physical values, their sizes, and their Bloom
// filter.
#include "marks.cuh"
#include "physical.cuh"
#include "xxhash.cuh"

// How a value in Arrow's layout becomes a physical one. Its bytes move up by `shift`, and are cut
// or extended to the new width.
struct Storage {
  u32 arrow_width;  // Zero for a bit.
  u32 width;
  u32 shift;
  u32 is_signed;
  u32 is_big_endian;

  DEVICE u8 byte_of(const u8* values, u32 row, u32 place) const {
    if (arrow_width == 0) return bit_at(reinterpret_cast<const u32*>(values), row);
    if (is_big_endian) place = width - 1 - place;
    const u8* value = values + u64(row) * arrow_width;
    if (place < shift) return 0;
    if (place - shift < arrow_width) return value[place - shift];
    return is_signed && value[arrow_width - 1] >= 0x80 ? 0xff : 0;
  }
};

// Writes the physical values of the `count` rows that are `valid`, with a thread for each byte.
KERNEL(THREADS) store_physical(u32 count, const u8* values, Marks valid, Storage storage, u8* out) {
  const u64 at = thread_in_grid();
  if (at >= u64(count) * storage.width) return;
  out[at] = storage.byte_of(values, valid.at(u32(at / storage.width)), u32(at % storage.width));
}

// Writes the length of each byte array, and a zero for the end.
KERNEL(THREADS) measure_byte_arrays(u32 count, const View* views, u64* lengths) {
  const u64 i = thread_in_grid();
  if (i <= count) lengths[i] = i < count ? views[i].length : 0;
}

// How many values come before a row, and how many bytes if they are byte arrays.
struct ValuesBefore {
  u64 count;
  u64 bytes;
};

// `offsets` is the exclusive sum of what measure_byte_arrays wrote, or null.
KERNEL(THREADS)
count_values_before(u32 count, const u32* rows, Marks valid, const u64* offsets,
                    ValuesBefore* out) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  const u32 values = valid.before(rows[i]);
  out[i] = {values, offsets ? offsets[values] : 0};
}

// Adds each value to a split-block Bloom filter of so many `blocks`, each of eight words.
KERNEL(THREADS) fill_bloom_filter(u32 count, PhysicalValues values, u32 blocks, u32* words) {
  const u64 i = thread_in_grid();
  if (i >= count) return;
  constexpr u32 SALTS[] = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                           0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};
  const Text value = values.bytes(u32(i));
  const u64 hash = Xxh64::hash_alone({value.bytes, value.length});
  u32* const block = words + 8 * ((hash >> 32) * blocks >> 32);
#pragma unroll
  for (u32 word = 0; word < 8; word++) {
    atomicOr(&block[word], 1u << (u32(hash) * SALTS[word] >> 27));
  }
}
