// Times 1 to 16 compute-bound kernels, each on its own stream, and prints a line of JSON for each
// case. Of a kind of kernel the model is told only what one block takes, and one full wave.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

constexpr int STREAMS = 16;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(1);
}

__global__ void iterate(float* out, int steps) {
  float x = threadIdx.x, y = blockIdx.x;
#pragma unroll 16
  for (int step = 0; step < steps; step++) {
    x = x * 0.999f + 0.5f;
    y = y * 0.998f + 0.25f;
  }
  if (x + y < 0) *out = x;  // Never, but the compiler cannot know.
}

struct Kernel {
  int threads, shared_bytes, steps;
  int blocks = 1;
  double latency = 0, busy = 0;
};

double median_seconds(const std::vector<Kernel>& kernels) {
  static cudaStream_t streams[STREAMS];
  std::vector<double> times;
  for (int run = 0; run < 5; run++) {
    const auto started = std::chrono::steady_clock::now();
    for (size_t i = 0; i < kernels.size(); i++) {
      if (!streams[i]) check(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
      const Kernel& k = kernels[i];
      iterate<<<k.blocks, k.threads, k.shared_bytes, streams[i]>>>(nullptr, k.steps);
    }
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count());
  }
  std::sort(times.begin(), times.end());
  return times[2];
}

void profile(Kernel& kind, int multiprocessors) {
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, iterate, kind.threads,
                                                      kind.shared_bytes));
  Kernel wave = kind;
  wave.blocks = resident * multiprocessors;
  kind.latency = median_seconds({kind});
  kind.busy = median_seconds({wave}) / resident;
}

void report(const std::string& name, const std::vector<Kernel>& kernels, int registers) {
  std::printf(R"({"name": "%s", "seconds": %g, "kernels": [)", name.c_str(),
              median_seconds(kernels));
  for (const Kernel& k : kernels) {
    std::printf("%s[%d, [%d, %d, %d], [%g, %g]]", &k == &kernels[0] ? "" : ", ", k.blocks,
                k.threads, registers, k.shared_bytes, k.latency, k.busy);
  }
  std::puts("]}");
}

int main() {
  int multiprocessors = 0;
  cudaFuncAttributes compiled;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  check(cudaFuncGetAttributes(&compiled, iterate));
  // Kernels that want different splits of shared memory and cache cannot share a multiprocessor.
  check(cudaFuncSetAttribute(iterate, cudaFuncAttributePreferredSharedMemoryCarveout, 100));

  std::vector<Kernel> kinds = {
      {128, 0, 600'000}, {256, 0, 400'000}, {1024, 0, 160'000}, {128, 40 << 10, 480'000}};
  for (Kernel& kind : kinds) profile(kind, multiprocessors);

  std::mt19937 random(1);
  for (int streams = 1; streams <= STREAMS; streams++) {
    for (Kernel kernel : kinds) {
      kernel.blocks = 10 << random() % 6 | random() % 10;
      const std::string name =
          std::to_string(kernel.blocks) + " blocks of " + std::to_string(kernel.threads);
      report(name, std::vector(streams, kernel), compiled.numRegs);
    }
    std::vector<Kernel> mixed;
    for (int i = 0; i < streams; i++) {
      mixed.push_back(kinds[random() % kinds.size()]);
      mixed.back().blocks = 10 + random() % 500;
    }
    report("mixed", mixed, compiled.numRegs);
  }
}
