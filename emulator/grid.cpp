// A few blocks are in flight at once, each on a host thread of its own, which gives it its shared
// memory. The threads pass one turn around, by seeded draws, so a run can be repeated.
#include "grid.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <semaphore>
#include <thread>
#include <vector>

#include "block.h"

namespace emulator {
namespace {

constexpr unsigned MOST_FRUITLESS_WAITS = 1'000'000;

struct Worker {
  std::binary_semaphore turn{0};
  bool in_block = false;
  bool has_published = false;
};

struct Grid {
  const Launch* launch = nullptr;
  std::vector<Dim> unstarted;
  Worker workers[BLOCKS_IN_FLIGHT];
  std::binary_semaphore finished{0};
  std::minstd_rand random;
  unsigned fruitless_waits = 0;
};

Grid& grid = *new Grid;  // Never destroyed: its threads outlive `main`.
thread_local Worker* me;

// Another worker that has a block or can start one, if there is any.
Worker* draw_other() {
  const unsigned first = grid.random();
  for (unsigned i = 0; i < BLOCKS_IN_FLIGHT; i++) {
    Worker* other = &grid.workers[(first + i) % BLOCKS_IN_FLIGHT];
    if (other != me && (other->in_block || !grid.unstarted.empty())) return other;
  }
  return nullptr;
}

void switch_blocks() {
  Worker* other = draw_other();
  if (!other) return;
  const Dim thread = threadIdx, block = blockIdx;
  other->turn.release();
  me->turn.acquire();
  threadIdx = thread;
  blockIdx = block;
}

void work(Worker* worker) {
  me = worker;
  for (;;) {
    me->turn.acquire();
    me->in_block = true;
    while (!grid.unstarted.empty()) {
      const Dim index = grid.unstarted.back();
      grid.unstarted.pop_back();
      me->has_published = false;
      run_block(*grid.launch, index, grid.random);
      note_progress();
    }
    me->in_block = false;
    Worker* other = draw_other();
    (other ? other->turn : grid.finished).release();
  }
}

}  // namespace

void run(const Launch& launch) {
  if (!grid.launch) {
    const char* seed = std::getenv("EMULATED_SEED");
    grid.random.seed(seed ? std::atoi(seed) : 1);
    for (Worker& worker : grid.workers) std::thread(work, &worker).detach();
  }
  grid.launch = &launch;
  gridDim = launch.grid;
  blockDim = {launch.threads, 1};
  for (unsigned y = 0; y < launch.grid.y; y++) {
    for (unsigned x = 0; x < launch.grid.x; x++) grid.unstarted.push_back({x, y});
  }
  std::shuffle(grid.unstarted.begin(), grid.unstarted.end(), grid.random);
  grid.workers[0].turn.release();
  grid.finished.acquire();
}

// Often before a block's first word, so that its successors find nothing; seldom after.
void maybe_switch_blocks() {
  const unsigned odds = me->has_published ? 128 : 2;
  me->has_published = true;
  if (grid.random() % odds == 0) switch_blocks();
}

void wait_for_other_blocks() {
  if (++grid.fruitless_waits > MOST_FRUITLESS_WAITS) {
    fail(grid.launch->name, "waits for a word that no running block publishes");
  }
  switch_blocks();
}

void note_progress() { grid.fruitless_waits = 0; }

void fail(const char* subject, const char* fault) {
  std::fprintf(stderr, "emulated GPU: %s: %s\n", subject, fault);
  std::abort();
}

}  // namespace emulator
