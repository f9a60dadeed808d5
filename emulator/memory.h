// Device allocations with guard zones.
#pragma once

#include <cstddef>

namespace emulator {

// New memory holds garbage.
char* allocate(size_t bytes, int device);
size_t allocation_size(const char* begin);
// Checks the guard zones, and wipes the contents.
void release(char* begin);
// Fails unless the range lies within one live allocation of `device`.
void check_range(const char* call, const char* begin, size_t bytes, int device);
// Fails if any word of the range is an address on another device than `device`.
void check_addresses(const char* call, const void* begin, size_t bytes, int device);

}  // namespace emulator
