// What a caller waits for.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/os/system.hpp"

namespace plait {

// The threads that are blocked on a request, if any.
enum class Waiter { none, other_thread, main_thread };

// The engine does not touch a request, or its parts, after the last part has finished or the engine
// has stopped.
struct Request {
  bool done() const { return (state.load(std::memory_order_acquire) & ~kAnnounces) == 0; }
  void expect(size_t parts) { state.store(parts, std::memory_order_relaxed); }

  // Returns whether this has finished a request whose end is to be announced.
  bool finish_part() { return state.fetch_sub(1, std::memory_order_acq_rel) == (kAnnounces | 1); }
  void ask_for_announcement() { state.fetch_or(kAnnounces, std::memory_order_acq_rel); }

  Waiter waiter() const {
    return main_waiters ? Waiter::main_thread : other_waiters ? Waiter::other_thread : Waiter::none;
  }

  static constexpr size_t kAnnounces = size_t{1} << 63;

  std::atomic<size_t> state{0};  // the unfinished parts, and the bit above
  std::atomic<uint16_t> main_waiters{0}, other_waiters{0};
  std::atomic<uint32_t> waits{0};              // that have begun
  std::atomic<bool> is_observed{false};        // its owner has asked how it ends
  std::atomic<bool> is_one_of_several{false};  // of which its waiter needs only one
};

// Measures how long something has not moved. Only looking reads the clock, so moving is free.
class StallTimer {
 public:
  void moved() { moved_ = true; }

  // `paused`: the time since the last look does not count.
  double seconds(Clock::time_point now, bool paused = false) {
    const auto step = std::min(now - std::exchange(looked_at_, now), kLongestStep);
    if (std::exchange(moved_, false)) {
      total_ = {};
    } else if (!paused) {
      total_ += step;
    }
    return std::chrono::duration<double>(total_).count();
  }

 private:
  // Waiters look many times as often, so a longer gap means that this process was suspended.
  static constexpr Clock::duration kLongestStep = std::chrono::milliseconds(250);

  bool moved_ = true;
  Clock::time_point looked_at_;
  Clock::duration total_{};
};

}  // namespace plait
