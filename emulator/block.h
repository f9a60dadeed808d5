// One block's threads, as fibers that switch at barriers and warp operations.
#pragma once

#include <random>

#include "grid.h"

namespace emulator {

// Runs block `index` to its end on the calling host thread, with warps and lanes in a drawn order.
void run_block(const Launch& launch, Dim index, std::minstd_rand& random);

}  // namespace emulator
