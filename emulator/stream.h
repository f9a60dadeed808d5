// Streams that do nothing until something waits for them, so that a missing event shows.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace emulator {

class Queue {
 public:
  void add(std::function<void()> work) { waiting.push_back(std::move(work)); }
  uint64_t added() const { return done + waiting.size(); }

  void run_until(uint64_t count) {
    while (done < count) {
      const std::function<void()> work = std::move(waiting.front());
      waiting.pop_front();
      done++;
      work();
    }
  }

  void drain() { run_until(added()); }

 private:
  std::deque<std::function<void()>> waiting;
  uint64_t done = 0;
};

using Clock = std::chrono::steady_clock;
using Stream = std::shared_ptr<Queue>;

// A place in a stream. It stays valid when the stream is destroyed.
struct Event {
  Stream stream;
  uint64_t position = 0;
  std::shared_ptr<Clock::time_point> passed;

  bool has_passed() const { return passed && *passed != Clock::time_point(); }

  void reach() const {
    if (stream) stream->run_until(position);
  }
};

}  // namespace emulator
