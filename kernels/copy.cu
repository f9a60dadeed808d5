// Copies between the host and the device that do not queue behind the transfers of a scan or of a
// result, as those of a copy engine do.
#include "tuning.h"

// As many bytes as fit a kernel's parameters.
struct Parameters {
  u64 words[504];
};

// Copies the first `count` words.
KERNEL(THREADS) copy_parameters(const __grid_constant__ Parameters from, u32 count, u64* to) {
  if (thread_in_grid() < count) to[thread_in_grid()] = from.words[thread_in_grid()];
}

// `to` may be pinned memory of the host.
KERNEL(THREADS) copy_bytes(const u8* from, u32 count, u8* to) {
  if (thread_in_grid() < count) to[thread_in_grid()] = from[thread_in_grid()];
}
