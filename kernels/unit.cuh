// Fixed-width values move in units: the widest load, up to 16 bytes, that divides their width.
#pragma once

#include "platform.cuh"

// Calls `work` with a value of a type of `bytes` bytes.
template <class Work>
DEVICE void with_unit(u32 bytes, Work work) {
  switch (bytes) {
    case 1:
      return work(u8{});
    case 2:
      return work(u16{});
    case 4:
      return work(u32{});
    case 8:
      return work(u64{});
    default:
      return work(Bytes16{});
  }
}
