// The part of the CUDA driver API that sortie calls, and a few functions for tests.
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
  DEVICE_UNAVAILABLE = 46,
  NO_DEVICE = 100,
  INVALID_DEVICE = 101,
  INVALID_CONTEXT = 201,
  NOT_FOUND = 500,
  NOT_READY = 600,
  LAUNCH_FAILED = 719,
  COOPERATIVE_LAUNCH_TOO_LARGE = 720,
  NOT_SUPPORTED = 801,
};

constexpr size_t MOST_SHARED_BYTES = 99 << 10;
constexpr int MOST_DEVICES = 16;

// Serves as the device's context, module and memory pool.
struct Device {
  size_t allocated = 0;
  // The pool keeps freed memory until it is trimmed.
  size_t pooled = 0;
  // Another program holds this much.
  size_t taken = 0;
  // A bit for each other device that may reach its pool.
  unsigned visitors = 0;
};

struct Fault {
  std::string call;  // Empty for any.
  long countdown = 0;
  Status status = SUCCESS;
  Status (*judge)(const char* call) = nullptr;
};

std::mutex driver_lock;
Device devices[MOST_DEVICES];
thread_local Device* current;
long live_handles;
Fault& fault = *new Fault;
auto& pinned = *new std::map<const char*, size_t>;
auto& streams = *new std::map<Stream*, const Device*>;
auto& calls = *new std::map<std::string, size_t>;

int from_environment(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value ? std::atoi(value) : otherwise;
}

int device_count() { return std::min(from_environment("EMULATED_GPUS", 1), MOST_DEVICES); }

bool has_pools() { return from_environment("EMULATED_POOLS", 1); }

int ordinal_of(const Device* device) { return device - devices; }

size_t capacity_of(const Device* device) {
  const std::string name = "EMULATED_MIB_" + std::to_string(ordinal_of(device));
  return size_t(from_environment(name.c_str(), 8192)) << 20;
}

bool is_pinned(const char* address) {
  auto after = pinned.upper_bound(address);
  return after != pinned.begin() && (--after, address < after->first + after->second);
}

Status injected(const char* call) {
  calls[call]++;
  const bool is_meant = fault.call.empty() || fault.call == call;
  if (fault.countdown == 0 || !is_meant || --fault.countdown > 0) return SUCCESS;
  return fault.judge ? fault.judge(call) : fault.status;
}

Status admit(const char* call) { return current ? injected(call) : INVALID_CONTEXT; }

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

// Opens each call that needs none, and is made more than once.
#define ENTER_WITHOUT_CONTEXT()            \
  const std::lock_guard lock(driver_lock); \
  if (const Status refusal = injected(__func__)) return refusal

// Opens each call that gives something back. No caller could mend a refusal, so the fault is only
// reported, as the driver reports one of earlier work.
#define ENTER_TO_RELEASE()                 \
  const std::lock_guard lock(driver_lock); \
  if (!current) return INVALID_CONTEXT;    \
  const Status reported = injected(__func__)

#pragma GCC visibility push(default)
extern "C" {

// Makes the `nth` call of this name from now, counting from 1, return `status`, or what `judge`
// returns if there is one. That must not call the driver. An empty name stands for any.
void emulator_inject(const char* call, long nth, Status status, Status (*judge)(const char*)) {
  const std::lock_guard lock(driver_lock);
  fault = {call, nth, status, judge};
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

size_t emulator_pooled_bytes() {
  const std::lock_guard lock(driver_lock);
  return devices[0].pooled;
}

// Another program takes all but `free` bytes of what the first device's pool has left. A judge may
// call this, so it takes no lock.
void emulator_crowd(size_t free) {
  devices[0].taken =
      capacity_of(devices) - std::min(devices[0].pooled + free, capacity_of(devices));
}

// Events. Streams are kept for later queries.
long emulator_live_handles() {
  const std::lock_guard lock(driver_lock);
  return live_handles;
}

long emulator_pinned_ranges() {
  const std::lock_guard lock(driver_lock);
  return pinned.size();
}

Status cuGetErrorString(Status status, const char** text) {
  return answer(text, status == OUT_OF_MEMORY        ? "out of memory"
                      : status == NO_DEVICE          ? "no CUDA-capable device is detected"
                      : status == LAUNCH_FAILED      ? "unspecified launch failure"
                      : status == DEVICE_UNAVAILABLE ? "the device is busy or unavailable"
                      : status == NOT_SUPPORTED      ? "operation not supported"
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
  ENTER_WITHOUT_CONTEXT();
  return ordinal < device_count() ? answer(device, ordinal) : INVALID_DEVICE;
}

Status cuDeviceGetName(char* name, int length, int) {
  ENTER_WITHOUT_CONTEXT();
  std::snprintf(name, length, "Emulated GPU");
  return SUCCESS;
}

Status cuDeviceTotalMem_v2(size_t* bytes, int device) {
  ENTER_WITHOUT_CONTEXT();
  return answer(bytes, capacity_of(&devices[device]));
}

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  ENTER_WITHOUT_CONTEXT();
  const int is_integrated = from_environment("EMULATED_INTEGRATED", 0);
  const int attributes[][2] = {
      {16, 64},             // multiprocessors
      {18, is_integrated},  // whether its memory is the host's
      {36, 1'000'000},      // the memory's clock, in kHz
      {37, 4096},           // and its width, in bits
      {38, 32 << 20},       // L2 cache
      {39, 2048},           // threads of a multiprocessor
      {75, 9},              // compute capability
      {81, 100 << 10},      // shared memory of a multiprocessor
      {82, 1 << 16},        // and its registers
      {106, 32},            // and its blocks
      {115, has_pools()},   // whether it has memory pools
  };
  for (const auto [number, answered] : attributes) {
    if (number == attribute) return answer(value, answered);
  }
  return INVALID_VALUE;
}

Status cuDevicePrimaryCtxRetain(Device** context, int device) {
  ENTER_WITHOUT_CONTEXT();
  if (device == from_environment("EMULATED_BUSY", -1)) return DEVICE_UNAVAILABLE;
  return answer(context, &devices[device]);
}

Status cuDevicePrimaryCtxRelease_v2(int) {
  ENTER_WITHOUT_CONTEXT();
  return SUCCESS;
}

Status cuCtxGetCurrent(Device** context) { return answer(context, current); }

Status cuCtxSetCurrent(Device* context) { return answer(&current, context); }

Status cuModuleLoadData(Device** module, const void*) {
  ENTER();
  return answer(module, current);
}

Status cuModuleUnload(Device*) {
  ENTER_TO_RELEASE();
  return reported;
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
  const Launch launch{kernel->name,
                      {grid_x, grid_y},
                      block_x,
                      shared_bytes,
                      kernel->bind(arguments, ordinal_of(current))};
  (*stream)->add([=] { run(launch); });
  return SUCCESS;
}

Status cuLaunchCooperativeKernel(Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z,
                                 unsigned shared_bytes, Stream* stream, void** arguments) {
  if (grid_x * grid_y > BLOCKS_IN_FLIGHT) return COOPERATIVE_LAUNCH_TOO_LARGE;
  return cuLaunchKernel(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                        stream, arguments, nullptr);
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  ENTER();
  *total = capacity_of(current);
  return answer(free, *total - current->taken - current->pooled);
}

Status cuMemPoolCreate(Device** pool, const void*) {
  ENTER();
  return has_pools() ? answer(pool, current) : NOT_SUPPORTED;
}

Status cuMemPoolDestroy(Device*) {
  ENTER_TO_RELEASE();
  return reported;
}

Status cuMemPoolSetAttribute(Device*, int, void*) {
  ENTER();
  return SUCCESS;
}

// The only attribute that is read is the pool's size.
Status cuMemPoolGetAttribute(Device* pool, int, size_t* bytes) {
  ENTER();
  return answer(bytes, pool->pooled);
}

Status cuMemPoolTrimTo(Device* pool, size_t kept) {
  const std::lock_guard lock(driver_lock);
  return answer(&pool->pooled, std::clamp(kept, pool->allocated, pool->pooled));
}

Status cuMemAllocFromPoolAsync(char** address, size_t bytes, Device* pool, Stream*) {
  ENTER();
  if (bytes > capacity_of(pool) - pool->taken - pool->allocated) return OUT_OF_MEMORY;
  if (!(*address = allocate(bytes, ordinal_of(pool)))) return OUT_OF_MEMORY;
  pool->allocated += bytes;
  pool->pooled = std::max(pool->pooled, pool->allocated);
  return SUCCESS;
}

Status cuMemFreeAsync(char* address, Stream* stream) {
  ENTER_TO_RELEASE();
  current->allocated -= allocation_size(address);
  (*stream)->add([=] { release(address); });
  return reported;
}

Status cuMemHostRegister_v2(char* begin, size_t bytes, unsigned) {
  ENTER();
  if (!from_environment("EMULATED_PINNING", 1)) return NOT_SUPPORTED;
  pinned[begin] = bytes;
  return SUCCESS;
}

Status cuMemHostGetDevicePointer_v2(char** mapped, char* address, unsigned) {
  ENTER();
  return is_pinned(address) ? answer(mapped, address) : INVALID_VALUE;
}

Status cuMemHostUnregister(char* begin) {
  ENTER_TO_RELEASE();
  pinned.erase(begin);
  return reported;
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
    if (device_count() > 1 && !is_pinned(from))
      check_addresses("cuMemcpyHtoDAsync", from, bytes, device);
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
  *stream = new Stream(std::make_shared<Queue>());
  return answer(&streams[*stream], current);
}

Status cuCtxSynchronize() {
  ENTER();
  for (const auto [stream, device] : streams) {
    if (device == current) (*stream)->drain();
  }
  return SUCCESS;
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
  ENTER_TO_RELEASE();
  (*stream)->drain();
  streams.erase(stream);
  delete stream;
  return reported;
}

Status cuEventCreate(Event** event, unsigned) {
  ENTER();
  live_handles++;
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
  ENTER_TO_RELEASE();
  live_handles--;
  delete event;
  return reported;
}

}  // extern "C"
#pragma GCC visibility pop
