// Device allocations with guard zones, and the host ranges that count as pinned.
#pragma once

#include <cstddef>

namespace emulator {

// New memory holds garbage.
char* allocate(size_t bytes);
size_t allocation_size(const char* begin);
// Checks the guard zones, and wipes the contents.
void release(char* begin);
// Fails unless the range lies within one live allocation.
void check_range(const char* call, const char* begin, size_t bytes);

void pin(const char* begin, size_t bytes);
void unpin(const char* begin);
bool is_pinned(const char* begin, size_t bytes);

}  // namespace emulator
