// Parquet's RLE encoding, as a format for sequence.cuh. Each run follows a varint. If that is even,
// one number is repeated half as many times; if odd, half as many groups of 8 numbers are packed.
#pragma once

#include "heads.cuh"

struct Rle {
  struct Element {
    u32 end;
    u32 numbers;  // Where they lie.
    u32 count;
    bool is_packed;

    DEVICE u32 yield() const { return count; }
  };

  Extent input;
  u32 bits;  // Of a number: at most 32.

  DEVICE u32 quick_size(u32, u32 window) const {
    const u32 is_long = window >> 7 & 1, is_packed = window % 2;
    const u32 groups = (window >> 1 & 0x3f) + is_long * (window >> 2 & 0x3fc0);
    const u32 size =
        1 + is_long + divide_up(bits, 8) + is_packed * (groups * bits - divide_up(bits, 8));
    return groups < 1 << 13 ? lesser(size, UNKNOWN_SIZE) : UNKNOWN_SIZE;
  }

  // Writers may leave out the padding of the last group.
  DEVICE Element element_at(u32 at, u32 window) const {
    u64 header = window & 0xff;
    if (header < 0x80) {
      at++;
    } else if (!input.read_varint(at, header)) {
      return {input.size};
    }
    const u32 left = input.size - at, half = u32(lesser<u64>(header / 2, MOST_YIELD));
    if (header % 2 == 0) {
      const u32 size = divide_up(bits, 8);
      return size <= left ? Element{at + size, at, half, false} : Element{input.size};
    }
    const u64 size = u64(half) * bits, count = size <= left ? 8ull * half : 8ull * left / bits;
    return {at + u32(lesser<u64>(size, left)), at, u32(lesser<u64>(count, MOST_YIELD)), true};
  }
};

// A tile of the numbers in a sequence of runs. A head holds two flags under a position in bits:
// that of a repeated number, or that at which a packed run would have the sequence's first.
struct RunTile : HeadTile<u64, VALUE_TILE> {
  static constexpr u64 PLACED = 1, PACKED = 2;

  using HeadTile::HeadTile;

  static DEVICE u32 number(u32 place) { return u32(heads()[place]); }

  // The whole block calls this. The sequence must yield its length.
  DEVICE void unpack(const Sequence<Rle>& sequence) const {
    const Rle runs = sequence.format;
    clear();
    __syncthreads();  // Heads go anywhere in the tile.
    for_elements(sequence, [&](Rle::Element run, u32 first) {
      const u64 position = 8ull * run.numbers - (run.is_packed ? u64(first) * runs.bits : 0);
      place(first, run.count, position << 2 | (run.is_packed ? PACKED : 0) | PLACED);
    });
    __syncthreads();  // The heads are complete.

    constexpr u32 IN_FLIGHT = 4;
    u64 head = 0;
    for (u32 row = span_start(); row < span_end(); row += IN_FLIGHT * WARP) {
      u32 numbers[IN_FLIGHT];
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) {
        const u32 place = row + i * WARP + lane_id();
        head = head_in(row + i * WARP, head);
        const u64 position =
            (i64(head) >> 2) + (head & PACKED ? u64(start + place) * runs.bits : 0);
        const u32 bits = head & PACKED ? runs.bits : 8 * divide_up(runs.bits, 8);
        numbers[i] = load_bits<u32>(runs.input.bytes, position, place < length ? bits : 0);
      }
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) heads()[row + i * WARP + lane_id()] = numbers[i];
    }
    __syncthreads();  // Any thread may read any number.
  }
};
