// The kernels of kernels/sortie.cu, by name.
#pragma once

#include <cstddef>
#include <functional>

namespace emulator {

struct Kernel {
  const char* name;
  // Copies the arguments, as a launch does.
  std::function<void()> (*bind)(void** arguments, int device);
  size_t most_shared_bytes = 48 << 10;
};

Kernel* find_kernel(const char* name);

}  // namespace emulator
