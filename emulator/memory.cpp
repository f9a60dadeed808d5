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

auto& allocations = *new std::map<const char*, size_t>;

bool holds(const char* begin, size_t bytes) {
  auto after = allocations.upper_bound(begin);
  if (after == allocations.begin()) return false;
  const auto& [start, size] = *--after;
  return begin + bytes <= start + size;
}

bool intact(const char* guard) {
  return std::count(guard, guard + GUARD_BYTES, GARBAGE) == GUARD_BYTES;
}

}  // namespace

char* allocate(size_t bytes) {
  void* base;
  if (posix_memalign(&base, GUARD_BYTES, bytes + 2 * GUARD_BYTES) != 0) return nullptr;
  std::memset(base, GARBAGE, bytes + 2 * GUARD_BYTES);
  char* begin = static_cast<char*>(base) + GUARD_BYTES;
  allocations[begin] = bytes;
  return begin;
}

size_t allocation_size(const char* begin) {
  const auto found = allocations.find(begin);
  if (found == allocations.end()) fail("cuMemFreeAsync", "not a live allocation");
  return found->second;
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

void check_range(const char* call, const char* begin, size_t bytes) {
  if (!holds(begin, bytes)) fail(call, "the range is not within a live allocation");
}

}  // namespace emulator
