#include "module.h"

#include <tuple>
#include <utility>

#include "cuda.h"
#include "memory.h"

// After cuda.h, which stands in for nvcc.
#include "../kernels/sortie.cu"

namespace emulator {
namespace {

template <class... Parameter>
std::function<void()> bind_arguments(void (*kernel)(Parameter...), const char* name,
                                     void** arguments, int device) {
  void** unchecked = arguments;
  (check_addresses(name, *unchecked++, sizeof(Parameter), device), ...);
  // Braces evaluate from left to right.
  const std::tuple<Parameter...> copies{*static_cast<Parameter*>(*arguments++)...};
  return [=] { std::apply(kernel, copies); };
}

#define EXPORTED(name) \
  {#name,              \
   [](void** arguments, int device) { return bind_arguments(::name, #name, arguments, device); }},
Kernel kernels[] = {
#include "kernel_names.inc"  // Written by emulator/run.
};

}  // namespace

Kernel* find_kernel(const char* name) {
  for (Kernel& kernel : kernels) {
    if (std::strcmp(kernel.name, name) == 0) return &kernel;
  }
  return nullptr;
}

}  // namespace emulator
