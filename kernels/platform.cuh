// Integer names, thread coordinates, and the few operations that need a hardware instruction.
// emulator/cuda.h supplies plain twins of the latter.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using u128 = unsigned __int128;

struct alignas(16) Bytes16 {
  u64 low, high;
};

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

#define DEVICE __device__ __forceinline__
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)

DEVICE u32 lane_id() { return threadIdx.x % WARP; }
DEVICE u32 warp_id() { return threadIdx.x / WARP; }
DEVICE u32 lanes_below() { return (1u << lane_id()) - 1; }
DEVICE u64 thread_in_grid() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class T>
DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DEVICE T greater(T a, T b) {
  return a < b ? b : a;
}

DEVICE u32 divide_up(u32 a, u32 b) { return (a + b - 1) / b; }

DEVICE bool bit_at(const u32* bits, u32 index) { return bits[index / 32] >> (index % 32) & 1; }

#ifdef __CUDACC__

// The shared memory whose size the launch names.
template <class T>
DEVICE T* dynamic_shared() {
  extern __shared__ Bytes16 dynamic_bytes[];
  return reinterpret_cast<T*>(dynamic_bytes);
}

// Stores a word that other blocks poll. It orders nothing else.
DEVICE void publish(u32* to, u32 value) {
  asm volatile("st.relaxed.gpu.u32 [%0], %1;" ::"l"(to), "r"(value));
}
DEVICE void publish(u64* to, u64 value) {
  asm volatile("st.relaxed.gpu.u64 [%0], %1;" ::"l"(to), "l"(value));
}

// Loads a word that another block may publish at any time.
DEVICE u32 poll(const u32* from) {
  u32 value;
  asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(from));
  return value;
}
DEVICE u64 poll(const u64* from) {
  u64 value;
  asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(from));
  return value;
}

// Like `publish`, after the writes that this thread has made or seen across a barrier.
DEVICE void release(u32* to, u32 value) {
  asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

// Shows this thread the writes that came before the `release` of a word that it has polled.
DEVICE void acquire(const u32* from) {
  asm volatile("{ .reg .u32 word; ld.acquire.gpu.u32 word, [%0]; }" ::"l"(from) : "memory");
}

// Counts an arrival, after the writes that this thread has made or seen, and waits until there have
// been `expected`. Then it sees the writes that came before each. The count may wrap.
DEVICE void arrive_and_wait(u32* arrivals, u32 expected) {
  asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
  while (i32(poll(arrivals) - expected) < 0);
  acquire(arrivals);
}

// Starts to bring the 32 bytes around an address into the SM's cache.
DEVICE void prefetch(const u8* from) { asm volatile("prefetch.global.L1 [%0];" ::"l"(from)); }

// Starts to bring whole, aligned 16 bytes into the L2 cache, from Hopper on. For one thread.
DEVICE void prefetch_bulk(const void* from, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// Compares numbers of 96 bits in three instructions. Through u128, nvcc takes nine.
DEVICE bool is_below(u64 a_high, u32 a_low, u64 b_high, u32 b_low) {
  u32 borrow;
  asm("{ .reg .u32 low; .reg .u64 high;\n"
      "  sub.cc.u32 low, %2, %4;\n"
      "  subc.cc.u64 high, %1, %3;\n"
      "  subc.u32 %0, 0, 0; }"
      : "=r"(borrow)
      : "l"(a_high), "r"(a_low), "l"(b_high), "r"(b_low));
  return borrow != 0;
}

// Tells the compiler that a pointer which was read from memory is not to shared memory.
template <class T>
DEVICE T* in_global(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// The lanes whose `value` agrees with this lane's in the one bit of `mask`.
DEVICE u32 lanes_agreeing(u32 value, u32 mask) {
  u32 lanes;
  asm volatile(
      "{ .reg .pred set;\n"
      "  and.b32 %0, %1, %2;\n"
      "  setp.ne.u32 set, %0, 0;\n"
      "  vote.sync.ballot.b32 %0, set, 0xffffffff;\n"
      "  @!set not.b32 %0, %0; }"
      : "=r"(lanes)
      : "r"(value), "r"(mask));
  return lanes;
}

#endif
