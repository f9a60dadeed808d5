// The part of the CUDA driver API that sortie calls, and four functions for tests.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "grid.h"
#include "memory.h"
#include "module.h"
#include "stream.h"

using namespace emulator;

namespace {

enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NO_DEVICE = 100,
  INVALID_DEVICE = 101,
  INVALID_CONTEXT = 201,
  NOT_FOUND = 500,
  NOT_READY = 600,
  LAUNCH_FAILED = 719,
};

constexpr size_t MOST_SHARED_BYTES = 99 << 10;
constexpr int MOST_DEVICES = 16;

// Serves as the device's context, module and memory pool.
struct Device {
  size_t allocated = 0;
  // A bit for each other device that may reach its pool.
  unsigned visitors = 0;
};

struct Fault {
  std::string call;
  long countdown = 0;
  Status status = SUCCESS;
};

std::mutex driver_lock;
Device devices[MOST_DEVICES];
thread_local Device* current;
Fault& fault = *new Fault;
auto& pinned = *new std::map<const char*, size_t>;
auto& calls = *new std::map<std::string, size_t>;

int from_environment(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value ? std::atoi(value) : otherwise;
}

int device_count() { return std::min(from_environment("EMULATED_GPUS", 1), MOST_DEVICES); }

int ordinal_of(const Device* device) { return device - devices; }

size_t capacity_of(const Device* device) {
  const std::string name = "EMULATED_MIB_" + std::to_string(ordinal_of(device));
  return size_t(from_environment(name.c_str(), 8192)) << 20;
}

bool is_pinned(const char* address) {
  auto after = pinned.upper_bound(address);
  return after != pinned.begin() && (--after, address < after->first + after->second);
}

Status admit(const char* call) {
  calls[call]++;
  if (!current) return INVALID_CONTEXT;
  return fault.countdown > 0 && fault.call == call && --fault.countdown == 0 ? fault.status
                                                                             : SUCCESS;
}

template <class T, class Value>
Status answer(T* out, Value value) {
  *out = value;
  return SUCCESS;
}

}  // namespace

// Opens each call that needs a context.
#define ENTER()                            \
  const std::lock_guard lock(driver_lock); \
  if (const Status refusal = admit(__func__)) return refusal

#pragma GCC visibility push(default)
extern "C" {

// Makes the `nth` call of this name from now, counting from 1, return `status`.
void emulator_inject(const char* call, long nth, Status status) {
  const std::lock_guard lock(driver_lock);
  fault = {call, nth, status};
}

bool emulator_fault_is_pending() {
  const std::lock_guard lock(driver_lock);
  return fault.countdown > 0;
}

size_t emulator_calls(const char* call) {
  const std::lock_guard lock(driver_lock);
  return calls[call];
}

size_t emulator_allocated_bytes() {
  const std::lock_guard lock(driver_lock);
  size_t total = 0;
  for (const Device& device : devices) total += device.allocated;
  return total;
}

Status cuGetErrorString(Status status, const char** text) {
  return answer(text, status == OUT_OF_MEMORY   ? "out of memory"
                      : status == NO_DEVICE     ? "no CUDA-capable device is detected"
                      : status == LAUNCH_FAILED ? "unspecified launch failure"
                                                : "invalid argument");
}

Status cuDriverGetVersion(int* version) {
  return answer(version, from_environment("EMULATED_CUDA_VERSION", 13000));
}

Status cuInit(unsigned) {
  const std::lock_guard lock(driver_lock);
  calls[__func__]++;
  return device_count() > 0 ? SUCCESS : NO_DEVICE;
}

Status cuDeviceGetCount(int* count) { return answer(count, device_count()); }

Status cuDeviceGet(int* device, int ordinal) {
  return ordinal < device_count() ? answer(device, ordinal) : INVALID_DEVICE;
}

Status cuDeviceGetName(char* name, int length, int) {
  std::snprintf(name, length, "Emulated GPU");
  return SUCCESS;
}

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  const int attributes[][2] = {
      {16, 64},         // multiprocessors
      {36, 1'000'000},  // the memory's clock, in kHz
      {37, 4096},       // and its width, in bits
      {38, 32 << 20},   // L2 cache
      {39, 2048},       // threads of a multiprocessor
      {75, 9},          // compute capability
      {81, 100 << 10},  // shared memory of a multiprocessor
      {82, 1 << 16},    // and its registers
      {106, 32},        // and its blocks
  };
  for (const auto [number, answered] : attributes) {
    if (number == attribute) return answer(value, answered);
  }
  return INVALID_VALUE;
}

Status cuDevicePrimaryCtxRetain(Device** context, int device) {
  return answer(context, &devices[device]);
}

Status cuCtxSetCurrent(Device* context) { return answer(&current, context); }

Status cuModuleLoadData(Device** module, const void*) {
  ENTER();
  return answer(module, current);
}

Status cuModuleGetFunction(Kernel** kernel, Device*, const char* name) {
  ENTER();
  *kernel = find_kernel(name);
  return *kernel ? SUCCESS : NOT_FOUND;
}

Status cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
  ENTER();
  constexpr int MAX_DYNAMIC_SHARED_SIZE_BYTES = 8;
  if (attribute != MAX_DYNAMIC_SHARED_SIZE_BYTES || size_t(value) > MOST_SHARED_BYTES) {
    return INVALID_VALUE;
  }
  return answer(&kernel->most_shared_bytes, value);
}

Status cuLaunchKernel(Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream* stream, void** arguments, void**) {
  ENTER();
  const bool grid_fits = grid_x > 0 && grid_y > 0 && grid_y <= 65535 && grid_z == 1;
  const bool block_fits = block_x % 32 == 0 && block_x <= 1024 && block_y * block_z == 1;
  if (!grid_fits || !block_fits || shared_bytes > kernel->most_shared_bytes) return INVALID_VALUE;
  const Launch launch{
      kernel->name, {grid_x, grid_y}, block_x, shared_bytes, kernel->bind(arguments, ordinal_of(current))};
  (*stream)->add([=] { run(launch); });
  return SUCCESS;
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  ENTER();
  *total = capacity_of(current);
  return answer(free, *total - current->allocated);
}

Status cuMemPoolCreate(Device** pool, const void*) {
  ENTER();
  return answer(pool, current);
}

Status cuMemPoolSetAttribute(Device*, int, void*) { return SUCCESS; }
Status cuMemPoolTrimTo(Device*, size_t) { return SUCCESS; }

Status cuMemAllocFromPoolAsync(char** address, size_t bytes, Device* pool, Stream*) {
  ENTER();
  if (bytes > capacity_of(pool) - pool->allocated) return OUT_OF_MEMORY;
  if (!(*address = allocate(bytes, ordinal_of(pool)))) return OUT_OF_MEMORY;
  pool->allocated += bytes;
  return SUCCESS;
}

Status cuMemFreeAsync(char* address, Stream* stream) {
  ENTER();
  current->allocated -= allocation_size(address);
  (*stream)->add([=] { release(address); });
  return SUCCESS;
}

Status cuMemHostRegister_v2(char* begin, size_t bytes, unsigned) {
  ENTER();
  pinned[begin] = bytes;
  return SUCCESS;
}

Status cuMemHostUnregister(char* begin) {
  ENTER();
  pinned.erase(begin);
  return SUCCESS;
}

Status cuMemsetD8Async(char* to, unsigned char value, size_t bytes, Stream* stream) {
  ENTER();
  (*stream)->add([=, device = ordinal_of(current)] {
    check_range("cuMemsetD8Async", to, bytes, device);
    std::memset(to, value, bytes);
  });
  return SUCCESS;
}

// Copies of pageable memory wait their turn too: the driver does not promise otherwise.
Status cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  ENTER();
  (*stream)->add([=, device = ordinal_of(current)] {
    check_range("cuMemcpyHtoDAsync", to, bytes, device);
    // Lists of addresses for kernels go up from pageable memory. A pinned slab has stale bytes.
    if (device_count() > 1 && !is_pinned(from)) check_addresses("cuMemcpyHtoDAsync", from, bytes, device);
    std::memcpy(to, from, bytes);
  });
  return SUCCESS;
}

Status cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  ENTER();
  (*stream)->add([=, device = ordinal_of(current)] {
    check_range("cuMemcpyDtoHAsync", from, bytes, device);
    std::memcpy(to, from, bytes);
  });
  return SUCCESS;
}

Status cuDeviceCanAccessPeer(int* can, int device, int peer) {
  ENTER();
  return answer(can, device != peer && from_environment("EMULATED_PEER_ACCESS", 1));
}

Status cuMemPoolSetAccess(Device* pool, const int (*access)[3], size_t) {
  ENTER();
  const auto [location_type, visitor, flags] = *access;
  return answer(&pool->visitors, pool->visitors | 1u << visitor);
}

// The driver would take the slow way itself without access. Here that is a mistake.
Status cuMemcpyPeerAsync(char* to, Device* target, const char* from, Device* source, size_t bytes,
                         Stream* stream) {
  ENTER();
  if (source != target && !(source->visitors >> ordinal_of(target) & 1)) return INVALID_VALUE;
  (*stream)->add([=] {
    check_range("cuMemcpyPeerAsync", from, bytes, ordinal_of(source));
    check_range("cuMemcpyPeerAsync", to, bytes, ordinal_of(target));
    std::memcpy(to, from, bytes);
  });
  return SUCCESS;
}

Status cuStreamCreateWithPriority(Stream** stream, unsigned, int) {
  ENTER();
  return answer(stream, new Stream(std::make_shared<Queue>()));
}

Status cuStreamSynchronize(Stream* stream) {
  ENTER();
  (*stream)->drain();
  return SUCCESS;
}

Status cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  ENTER();
  (*stream)->add([place = *event] { place.reach(); });
  return SUCCESS;
}

Status cuStreamDestroy_v2(Stream* stream) {
  ENTER();
  (*stream)->drain();
  delete stream;
  return SUCCESS;
}

Status cuEventCreate(Event** event, unsigned) {
  ENTER();
  return answer(event, new Event);
}

Status cuEventRecord(Event* event, Stream* stream) {
  ENTER();
  const auto passed = std::make_shared<Clock::time_point>();
  (*stream)->add([=] { *passed = Clock::now(); });
  return answer(event, Event{*stream, (*stream)->added(), passed});
}

Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  ENTER();
  if (!start->has_passed() || !end->has_passed()) return NOT_READY;
  const std::chrono::duration<float, std::milli> elapsed = *end->passed - *start->passed;
  return answer(milliseconds, elapsed.count());
}

Status cuEventSynchronize(Event* event) {
  ENTER();
  event->reach();
  return SUCCESS;
}

Status cuEventDestroy_v2(Event* event) {
  ENTER();
  delete event;
  return SUCCESS;
}

}  // extern "C"
#pragma GCC visibility pop
