#include "memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "grid.h"

namespace emulator {
namespace {

constexpr size_t GUARD_BYTES = 256;
constexpr char GARBAGE = char(0xa5);

struct Allocation {
  size_t bytes;
  int device;
};

auto& allocations = *new std::map<const char*, Allocation>;

const Allocation* holding(const char* begin, size_t bytes) {
  auto after = allocations.upper_bound(begin);
  if (after == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *--after;
  return size_t(begin - start) + bytes <= allocation.bytes ? &allocation : nullptr;
}

bool intact(const char* guard) {
  return std::count(guard, guard + GUARD_BYTES, GARBAGE) == GUARD_BYTES;
}

}  // namespace

char* allocate(size_t bytes, int device) {
  void* base;
  if (posix_memalign(&base, GUARD_BYTES, bytes + 2 * GUARD_BYTES) != 0) return nullptr;
  std::memset(base, GARBAGE, bytes + 2 * GUARD_BYTES);
  char* begin = static_cast<char*>(base) + GUARD_BYTES;
  allocations[begin] = {bytes, device};
  return begin;
}

size_t allocation_size(const char* begin) {
  const auto found = allocations.find(begin);
  if (found == allocations.end()) fail("cuMemFreeAsync", "not a live allocation");
  return found->second.bytes;
}

void release(char* begin) {
  const size_t bytes = allocation_size(begin);
  if (!intact(begin - GUARD_BYTES) || !intact(begin + bytes)) {
    fail("cuMemFreeAsync", "a kernel wrote outside this allocation");
  }
  explicit_bzero(begin, bytes);
  allocations.erase(begin);
  std::free(begin - GUARD_BYTES);
}

void check_range(const char* call, const char* begin, size_t bytes, int device) {
  const Allocation* allocation = holding(begin, bytes);
  if (!allocation) fail(call, "the range is not within a live allocation");
  if (allocation->device != device) fail(call, "the range is on another device");
}

void check_addresses(const char* call, const void* begin, size_t bytes, int device) {
  for (size_t word = 0; word < bytes / sizeof(char*); word++) {
    const char* address;
    std::memcpy(&address, static_cast<const char*>(begin) + word * sizeof(char*), sizeof(char*));
    const Allocation* allocation = holding(address, 1);
    if (allocation && allocation->device != device) fail(call, "an address is on another device");
  }
}

}  // namespace emulator
