// Verifies the CRC-32 of pages as they are stored, a tile for each block.
//
// A checksum is a remainder modulo a polynomial, so it is a sum of one term for each word: the word
// that lies `d` words from the end counts x^(32 d) times. With the expected checksum as the word at
// distance 0, an intact page sums to zero, in whatever order the tiles add their parts.
#include "page.cuh"

namespace crc {

// The highest bit is the coefficient of x^0, as in zlib.
constexpr u32 POLYNOMIAL = 0xedb88320, ONE = 1u << 31;
constexpr u32 TILE_WORDS = CHECKSUM_TILE / 4;

constexpr DEVICE u32 shift(u32 a, u32 bits) {
  for (u32 i = 0; i < bits; i++) a = a >> 1 ^ (a & 1 ? POLYNOMIAL : 0);
  return a;
}

constexpr DEVICE u32 multiply(u32 a, u32 b) {
  u32 product = 0;
  for (u32 i = 0; i < 32; i++, b = shift(b, 1)) product ^= a & ONE >> i ? b : 0;
  return product;
}

struct Factors {
  u32 of_thread[THREADS];  // x^(32 t) for thread t.
  u32 of_tiles[16];        // The factor of 2^i tiles. A page has fewer than 2^16.
  u32 stride[4 * 256];     // Each byte of a word, times x^(32 THREADS).

  constexpr DEVICE Factors() : of_thread(), of_tiles(), stride() {
    u32 power = ONE;
    for (u32 t = 0; t < THREADS; t++, power = shift(power, 32)) of_thread[t] = power;
    for (u32 i = 0; i < 4 * 256; i++) stride[i] = multiply(i % 256 << i / 256 * 8, power);
    for (u32 words = THREADS; words < TILE_WORDS; words *= 2) power = multiply(power, power);
    for (u32 i = 0; i < 16; i++, power = multiply(power, power)) of_tiles[i] = power;
  }
};
static_assert(CHECKSUM_TILE >= 1 << 15 && (CHECKSUM_TILE & CHECKSUM_TILE - 1) == 0);

__device__ const Factors FACTORS;

// The term at `distance` words from the end. The farthest also holds the bytes in front of it.
DEVICE u32 word_at(Extent stored, u32 checksum, u32 distance) {
  const u32 words = stored.size / 4;
  if (distance > words) return 0;
  const u32 word =
      distance ? load_bytes<u32>(stored.bytes + stored.size - 4 * distance) : ~checksum;
  if (distance < words) return word;
  u32 front = ~0u;
  for (u32 at = 0; at < stored.size % 4; at++) front = shift(front ^ stored[at], 8);
  return word ^ front;
}

}  // namespace crc

KERNEL(THREADS) check_pages(PageBatch batch) {
  __shared__ u32 stride[4 * 256];
  const Task task = batch.task();
  const Page& page = batch.pages[task.item];
  const Extent stored{page.stored, page.stored_size};
  const u32 checksum = page.checksum, nearest = task.tile * crc::TILE_WORDS + threadIdx.x;

  for (u32 i = threadIdx.x; i < 4 * 256; i += THREADS) stride[i] = crc::FACTORS.stride[i];
  __syncthreads();  // Each thread looks up entries that other threads copied.

  u32 sum = 0;
#pragma unroll 8
  for (u32 round = crc::TILE_WORDS / THREADS; round > 0; round--) {
    sum = stride[sum & 255] ^ stride[256 + (sum >> 8 & 255)] ^ stride[512 + (sum >> 16 & 255)] ^
          stride[768 + (sum >> 24)] ^
          crc::word_at(stored, checksum, nearest + (round - 1) * THREADS);
  }
  sum = crc::multiply(sum, crc::FACTORS.of_thread[threadIdx.x]);
  for (u32 mask = 1; mask < WARP; mask *= 2) sum ^= __shfl_xor_sync(ALL_LANES, sum, mask);

  if (lane_id() != 0) return;
  for (u32 bits = task.tile; bits != 0; bits &= bits - 1) {
    sum = crc::multiply(sum, crc::FACTORS.of_tiles[__ffs(bits) - 1]);
  }
  atomicXor(&batch.outcomes[task.item].remainder, sum);
}
