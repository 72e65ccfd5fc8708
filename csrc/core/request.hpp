// What a caller waits for.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/system.hpp"

namespace plait {

// The engine does not touch a request, or its parts, after the last part has finished or the engine
// has stopped.
struct Request {
  std::atomic<size_t> unfinished{0};

  bool done() const { return unfinished.load(std::memory_order_acquire) == 0; }
  void finish_part() { unfinished.fetch_sub(1, std::memory_order_acq_rel); }
};

// Measures how long something has not moved. Only looking reads the clock, so moving is free.
class StallTimer {
 public:
  void moved() { moved_ = true; }

  double seconds() {
    const auto now = Clock::now();
    if (std::exchange(moved_, false)) since_ = now;
    return std::chrono::duration<double>(now - since_).count();
  }

 private:
  bool moved_ = true;
  Clock::time_point since_;
};

}  // namespace plait
