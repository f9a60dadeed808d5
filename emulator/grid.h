// Runs a grid of blocks on the CPU. One thread of one block runs at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace emulator {

constexpr unsigned BLOCKS_IN_FLIGHT = 3;

struct Dim {
  unsigned x, y;
};

struct Launch {
  const char* name;
  Dim grid;
  unsigned threads;
  size_t shared_bytes;
  std::function<void()> kernel;  // With its arguments bound.
};

// Returns when the last block has ended.
void run(const Launch& launch);

// Reports a fault that hardware might have let pass, and ends the process.
[[noreturn]] void fail(const char* subject, const char* fault);

// The rest is for code within a kernel.

extern Dim threadIdx, blockIdx, blockDim, gridDim;

struct Meeting {
  uint64_t values[32];
  uint32_t votes;  // The lanes whose value is not zero.
};

// Waits for the warp's other lanes and returns what each brought.
const Meeting& meet_warp(uint64_t value);
void block_barrier();
void* dynamic_shared_memory();

void maybe_switch_blocks();
void wait_for_other_blocks();
void note_progress();

}  // namespace emulator
