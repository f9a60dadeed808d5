// Concatenates the pieces in which a column arrived. The grid has a column of blocks for each
// piece.
#include "strings.cuh"
#include "tuning.h"
#include "unit.cuh"

// `start` and `length` count the kernel's elements: units, views or bits.
struct Piece {
  const void* source;
  u64 start;
  u64 length;
  u64 heap_start;  // Where the piece's heap lies in the whole.
};

template <class Work>
DEVICE void for_my_elements(u64 length, Work work) {
#pragma unroll 4
  for (u64 i = blockIdx.y * THREADS + threadIdx.x; i < length; i += gridDim.y * THREADS) work(i);
}

KERNEL(THREADS) concat_values(const Piece* pieces, u32 unit_bytes, void* out) {
  const Piece piece = pieces[blockIdx.x];
  with_unit(unit_bytes, [&](auto unit) {
    using Unit = decltype(unit);
    const Unit* __restrict__ from = static_cast<const Unit*>(piece.source);
    Unit* __restrict__ to = static_cast<Unit*>(out) + piece.start;
    for_my_elements(piece.length, [&](u64 i) { to[i] = from[i]; });
  });
}

KERNEL(THREADS) concat_views(const Piece* pieces, View* out) {
  const Piece piece = pieces[blockIdx.x];
  for_my_elements(piece.length, [&](u64 i) {
    View view = static_cast<const View*>(piece.source)[i];
    if (view.in_heap()) view.move_to(piece.heap_start + view.position());
    out[piece.start + i] = view;
  });
}

// `out` is zero at launch. A piece with no source is all ones.
KERNEL(THREADS) concat_bits(const Piece* pieces, u32* out) {
  const Piece piece = pieces[blockIdx.x];
  for_my_elements((piece.length + 31) / 32, [&](u64 i) {
    const u64 word = piece.source ? static_cast<const u32*>(piece.source)[i] : ~0u;
    const u64 valid = (1ull << lesser<u64>(32, piece.length - 32 * i)) - 1;
    const u64 shifted = (word & valid) << piece.start % 32;
    u32* to = out + piece.start / 32 + i;
    atomicOr(to, u32(shifted));
    if (shifted >> 32 != 0) atomicOr(to + 1, u32(shifted >> 32));
  });
}
