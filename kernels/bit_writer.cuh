// Writers of Zstandard's bit streams, which fill each byte from its lowest bit.
#pragma once

#include "piece.cuh"

namespace compression {

// Up to 64 bits. Those of `value` from `count` on are zero.
struct Bits {
  u64 value = 0;
  u32 count = 0;

  static DEVICE Bits low(u32 number, u32 count) { return {number & ((1u << count) - 1), count}; }

  // A stream that is read backwards ends with a set bit, from which the reader starts.
  static DEVICE Bits end_mark() { return {1, 1}; }

  DEVICE Bits then(Bits later) const { return {value | later.value << count, count + later.count}; }
};

// One thread writes the description of a table with this.
class SerialBitWriter {
 public:
  DEVICE explicit SerialBitWriter(u8* bytes) : bytes(bytes) {}

  DEVICE void append(Bits bits) {
    for (pending = pending.then(bits); pending.count >= 8; pending.count -= 8) {
      bytes[size++] = u8(pending.value);
      pending.value >>= 8;
    }
  }

  // Pads the last byte with zeros, and returns the number of bytes so far.
  DEVICE u32 align() {
    append({0, (8 - pending.count) % 8});
    return size;
  }

 private:
  u8* const bytes;
  u32 size = 0;
  Bits pending;
};

// A warp writes a stream with this. A prefix sum places the lanes' bits in shared memory, and the
// whole bytes go on from there.
class WarpBitWriter {
  static constexpr u32 WORDS_PER_LANE = 3;

 public:
  struct Shared {
    u32 words[WORDS_PER_LANE * WARP];
  };

  DEVICE WarpBitWriter(ByteWriter& out, Shared& shared) : out(out), words(shared.words) {
    restart(0);
  }

  // Appends each lane's `first` and `second`, lane by lane. A lane may bring 95 bits in all.
  DEVICE void append(Bits first, Bits second = {}) {
    const u32 position = claim(pending, first.count + second.count);
    stage(position, first.value);
    stage(position + first.count, second.value);
    __syncwarp();  // Each lane copies bytes that other lanes staged.

    const u8* staged = reinterpret_cast<const u8*>(words);
    out.append(staged, pending / 8);
    const u32 unfinished = staged[pending / 8];
    pending %= 8;
    __syncwarp();  // The restart clears the bytes that were just read.
    restart(unfinished);
  }

  // Ends the stream with `last`, which is the same in all lanes, and with the end mark.
  DEVICE void finish(Bits last = {}) {
    const Bits tail = Bits{words[0], pending}.then(last).then(Bits::end_mark());
    out.append_number(tail.value, divide_up(tail.count, 8));
    __syncwarp();  // The next stream's writer clears the word that was just read.
  }

 private:
  ByteWriter& out;
  u32* const words;
  u32 pending = 0;  // The bits in `words`.

  DEVICE void restart(u32 first_word) {
#pragma unroll
    for (u32 row = 0; row < WORDS_PER_LANE; row++) {
      words[row * WARP + lane_id()] = row == 0 && lane_id() == 0 ? first_word : 0;
    }
    __syncwarp();  // Each lane adds bits to words that other lanes cleared.
  }

  DEVICE void stage(u32 position, u64 value) {
    const u32 low = u32(value), high = u32(value >> 32);
    const u32 parts[] = {shift_up(0, low, position), shift_up(low, high, position),
                         shift_up(high, 0, position)};
#pragma unroll
    for (u32 i = 0; i < 3; i++) {
      if (parts[i] != 0) atomicOr(&words[position / 32 + i], parts[i]);
    }
  }
};

}  // namespace compression
