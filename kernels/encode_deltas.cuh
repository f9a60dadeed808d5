// Writes Parquet's DELTA_BINARY_PACKED, and the two encodings of byte arrays that build on it. A
// thread takes a miniblock of 32 deltas, so four neighbouring lanes share a block of the format.
#pragma once

#include "page_body.cuh"

// Appends `count` integers of 32 or 64 `bits`. The header takes at most 18 bytes, and a block 14
// more than its integers.
template <class Get>
DEVICE void append_deltas(PageBody& body, u32 count, u32 bits, Get integer_of) {
  constexpr u32 MINIBLOCK = 32, MINIBLOCKS = 4;
  const auto wrapped = [&](u64 value) { return bits == 32 ? i64(i32(value)) : i64(value); };
  const auto zigzag = [](i64 value) { return u64(value) << 1 ^ u64(value >> 63); };

  const u64 first = count > 0 ? zigzag(wrapped(integer_of(0))) : 0;
  BitPacker header(body.claim_for_block(3 + varint_size(count) + varint_size(first)));
  if (threadIdx.x == 0) {
    header.put_varint(MINIBLOCK * MINIBLOCKS);
    header.put_varint(MINIBLOCKS);
    header.put_varint(count);
    header.put_varint(first);
  }

  const u32 deltas = greater(count, 1u) - 1, place = threadIdx.x % MINIBLOCKS;
  for (u32 tile = 0; tile < deltas; tile += MINIBLOCK * THREADS) {
    const u32 start = tile + MINIBLOCK * threadIdx.x;
    const u32 mine = lesser(MINIBLOCK, deltas - lesser(start, deltas));
    const auto delta = [&](u32 i) {
      return wrapped(u64(integer_of(start + i + 1)) - u64(integer_of(start + i)));
    };
    i64 least = ~0ull >> 1, greatest = ~least;
    for (u32 i = 0; i < mine; i++) {
      const i64 step = delta(i);
      least = lesser(least, step);
      greatest = greater(greatest, step);
    }
    for (u32 mask = 1; mask < MINIBLOCKS; mask *= 2) {
      least = lesser(least, __shfl_xor_sync(ALL_LANES, least, mask));
    }
    const u32 width = mine > 0 ? significant_bits(u64(greatest) - u64(least)) : 0;
    u32 widths = width << 8 * place;
    for (u32 mask = 1; mask < MINIBLOCKS; mask *= 2) {
      widths |= __shfl_xor_sync(ALL_LANES, widths, mask);
    }

    const bool leads = place == 0 && mine > 0;
    const u32 head_bytes = leads ? varint_size(zigzag(least)) + MINIBLOCKS : 0;
    BitPacker out(body.claim_for_thread(head_bytes + MINIBLOCK * width / 8));
    if (leads) {
      out.put_varint(zigzag(least));
      out.put(widths, 32);
    }
    for (u32 i = 0; i < MINIBLOCK && width > 0; i++) {
      out.put(i < mine ? u64(delta(i)) - u64(least) : 0, width);
    }
  }
}

// Appends DELTA_LENGTH_BYTE_ARRAY.
template <class Get>
DEVICE void append_delta_lengths(PageBody& body, u32 count, Get text_of) {
  append_deltas(body, count, 32, [&](u32 i) { return text_of(i).length; });
  body.append_texts(count, false, text_of);
}

DEVICE u32 common_prefix(Text a, Text b) {
  const u32 shorter = lesser(a.length, b.length);
  for (u32 at = 0; at < shorter; at += 8) {
    const u64 differing = leading_bytes(a, at) ^ leading_bytes(b, at);
    if (differing != 0) return lesser(shorter, at + (64 - significant_bits(differing)) / 8);
  }
  return shorter;
}

// Appends DELTA_BYTE_ARRAY. `prefixes` is scratch space for `count` numbers.
template <class Get>
DEVICE void append_delta_strings(PageBody& body, u32 count, u32* prefixes, Get text_of) {
  for (u32 i = threadIdx.x; i < count; i += THREADS) {
    prefixes[i] = i == 0 ? 0 : common_prefix(text_of(i - 1), text_of(i));
  }
  __syncthreads();  // Each thread reads prefixes that others have measured.

  append_deltas(body, count, 32, [&](u32 i) { return prefixes[i]; });
  append_delta_lengths(body, count, [&](u32 i) {
    const Text whole = text_of(i);
    return Text{whole.bytes + prefixes[i], whole.length - prefixes[i]};
  });
}
