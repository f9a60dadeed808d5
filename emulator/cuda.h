// What nvcc gives a kernel, in plain C++, with twins of the hardware-only parts of platform.cuh.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>

#include "grid.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __grid_constant__
#define __launch_bounds__(...) __attribute__((used))
// Blocks that are in flight together run on different host threads.
#define __shared__ static thread_local

using emulator::blockDim;
using emulator::blockIdx;
using emulator::gridDim;
using emulator::threadIdx;

#include "../kernels/platform.cuh"

inline void __syncthreads() { emulator::block_barrier(); }
inline void __syncwarp() { emulator::meet_warp(0); }

inline u32 __ballot_sync(u32, bool vote) { return emulator::meet_warp(vote).votes; }

inline bool __any_sync(u32 lanes, bool vote) { return __ballot_sync(lanes, vote) != 0; }

template <class T>
T __shfl_sync(u32, T value, u32 lane) {
  static_assert(sizeof(T) <= sizeof(u64));
  u64 bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, &emulator::meet_warp(bits).values[lane % WARP], sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(u32 lanes, T value, u32 mask) {
  return __shfl_sync(lanes, value, lane_id() ^ mask);
}

template <class T>
T __shfl_up_sync(u32 lanes, T value, u32 distance) {
  return __shfl_sync(lanes, value, lane_id() >= distance ? lane_id() - distance : lane_id());
}

inline u32 __match_any_sync(u32, u32 value) {
  u32 lanes = 0, lane = 0;
  for (const u64 brought : emulator::meet_warp(value).values)
    lanes |= u32(brought == value) << lane++;
  return lanes;
}

inline u32 __reduce_add_sync(u32, u32 value) {
  u32 sum = 0;
  for (const u64 brought : emulator::meet_warp(value).values) sum += brought;
  return sum;
}

inline double __dmul_rn(double a, double b) { return a * b; }
inline int __popc(u32 bits) { return std::popcount(bits); }
inline int __clz(u32 bits) { return std::countl_zero(bits); }
inline int __ffs(u32 bits) { return __builtin_ffs(bits); }
inline int __ffsll(u64 bits) { return __builtin_ffsll(bits); }

inline u32 __funnelshift_r(u32 low, u32 high, u32 shift) {
  return u32((u64(high) << 32 | low) >> shift % 32);
}

inline u32 __funnelshift_l(u32 low, u32 high, u32 shift) {
  return u32((u64(high) << 32 | low) << shift % 32 >> 32);
}

inline u32 __byte_perm(u32 low, u32 high, u32 selectors) {
  const u64 bytes = u64(high) << 32 | low;
  u32 result = 0;
  for (u32 i = 0; i < 4; i++) result |= u32(u8(bytes >> 8 * (selectors >> 4 * i & 7))) << 8 * i;
  return result;
}

// Only one thread runs at a time, so plain updates are atomic.
template <class T>
T replace(T* place, T value) {
  const T old = *place;
  *place = value;
  return old;
}

template <class T>
T atomicAdd(T* place, T value) {
  return replace<T>(place, *place + value);
}

template <class T>
T atomicCAS(T* place, T expected, T value) {
  return replace(place, *place == expected ? value : *place);
}

template <class T>
T atomicAnd(T* place, T value) {
  return replace<T>(place, *place & value);
}

template <class T>
T atomicOr(T* place, T value) {
  return replace<T>(place, *place | value);
}

template <class T>
T atomicXor(T* place, T value) {
  return replace<T>(place, *place ^ value);
}

template <class T>
T atomicMax(T* place, T value) {
  return replace(place, greater(*place, value));
}

template <class T>
T atomicMin(T* place, T value) {
  return replace(place, lesser(*place, value));
}

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(emulator::dynamic_shared_memory());
}

template <class T>
void publish(T* to, T value) {
  emulator::maybe_switch_blocks();
  *to = value;
}

template <class T>
T poll(const T* from) {
  emulator::maybe_switch_blocks();
  if (*from == 0) emulator::wait_for_other_blocks();
  return *from;
}

inline void arrive_and_wait(u32* arrivals, u32 expected) {
  ++*arrivals;
  emulator::note_progress();
  while (i32(*arrivals - expected) < 0) emulator::wait_for_other_blocks();
}

inline void release(u32* to, u32 value) { publish(to, value); }
inline void acquire(const u32*) {}
inline void prefetch(const u8*) {}
inline void prefetch_bulk(const void*, u32) {}

inline bool is_below(u64 a_high, u32 a_low, u64 b_high, u32 b_low) {
  return a_high != b_high ? a_high < b_high : a_low < b_low;
}

template <class T>
T* in_global(T* pointer) {
  return pointer;
}

inline u32 lanes_agreeing(u32 value, u32 mask) {
  const u32 set = __ballot_sync(ALL_LANES, value & mask);
  return value & mask ? set : ~set;
}
