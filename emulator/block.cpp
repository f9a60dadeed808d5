#include "block.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

namespace emulator {

Dim threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned LANES = 32;
constexpr unsigned MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 64 << 10;
constexpr size_t MOST_SHARED_BYTES = 99 << 10;
constexpr size_t GUARD_BYTES = 256;
constexpr unsigned char GARBAGE = 0xc7;

enum class Stop { Meeting, Barrier, End };

// makecontext starts a fiber; _longjmp switches between them, since it makes no system call.
struct Fiber {
  jmp_buf resume;
  bool started = false;
  Stop stop;
};

struct Block {
  const Launch* launch;
  Fiber fibers[MOST_THREADS];
  jmp_buf scheduler;
  // A lane may reach its next meeting before the others have read the last, so two alternate.
  Meeting meetings[2];
  unsigned round = 0;
  unsigned lane_flip;  // Lanes run in the order of `lane ^ lane_flip`.
  alignas(16) unsigned char shared[MOST_SHARED_BYTES + GUARD_BYTES];
};

thread_local Block* block;

[[noreturn]] void resume(unsigned thread);

// Resumes the first lane of `warp`, from `position` in running order, that has not ended.
[[noreturn]] void resume_from(unsigned warp, unsigned position) {
  for (; position < LANES; position++) {
    const unsigned thread = warp * LANES + (position ^ block->lane_flip);
    if (block->fibers[thread].stop != Stop::End) resume(thread);
  }
  _longjmp(block->scheduler, 1);
}

void pause(Stop why) {
  const unsigned thread = threadIdx.x;
  Fiber& fiber = block->fibers[thread];
  fiber.stop = why;
  if (!_setjmp(fiber.resume)) resume_from(thread / LANES, (thread % LANES ^ block->lane_flip) + 1);
}

void fiber_main() {
  for (;;) {
    block->launch->kernel();
    pause(Stop::End);
  }
}

void resume(unsigned thread) {
  threadIdx = {thread, 0};
  Fiber& fiber = block->fibers[thread];
  if (fiber.started) _longjmp(fiber.resume, 1);

  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp =
      mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // Staggered, so that the tops of the stacks do not share a few cache sets.
  context.uc_stack.ss_size = STACK_BYTES - thread % LANES * 192;
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
  fail("emulator", "could not start a fiber");
}

__attribute__((noinline)) void run_each_lane_once(unsigned warp) {
  block->round++;
  if (!_setjmp(block->scheduler)) resume_from(warp, 0);
}

// Runs a warp as far as it can go alone. Returns whether it stands at a barrier.
bool run_warp(unsigned warp) {
  const Fiber* lanes = block->fibers + warp * LANES;
  auto count = [&](Stop stop) {
    return std::count_if(lanes, lanes + LANES, [&](const Fiber& f) { return f.stop == stop; });
  };
  for (;;) {
    run_each_lane_once(warp);
    const auto meeting = count(Stop::Meeting);
    if (meeting == 0) return count(Stop::Barrier) > 0;
    if (meeting < LANES) fail(block->launch->name, "a warp operation lacks some of its lanes");
  }
}

}  // namespace

void run_block(const Launch& launch, Dim index, std::minstd_rand& random) {
  if (!block) block = new Block;
  block->launch = &launch;
  block->lane_flip = random() % LANES;
  blockIdx = index;
  std::memset(block->shared, GARBAGE, launch.shared_bytes + GUARD_BYTES);
  for (unsigned thread = 0; thread < launch.threads; thread++) {
    block->fibers[thread].stop = Stop::Barrier;
  }

  std::vector<unsigned> warps(launch.threads / LANES);
  std::iota(warps.begin(), warps.end(), 0);
  while (!warps.empty()) {
    std::shuffle(warps.begin(), warps.end(), random);
    std::erase_if(warps, [](unsigned warp) { return !run_warp(warp); });
  }

  const unsigned char* guard = block->shared + launch.shared_bytes;
  if (std::count(guard, guard + GUARD_BYTES, GARBAGE) != GUARD_BYTES) {
    fail(launch.name, "wrote past its shared memory");
  }
}

const Meeting& meet_warp(uint64_t value) {
  Meeting& meeting = block->meetings[block->round % 2];
  const unsigned lane = threadIdx.x % LANES;
  meeting.values[lane] = value;
  meeting.votes = (meeting.votes & ~(1u << lane)) | uint32_t(value != 0) << lane;
  pause(Stop::Meeting);
  return meeting;
}

void block_barrier() { pause(Stop::Barrier); }

void* dynamic_shared_memory() { return block->shared; }

}  // namespace emulator
