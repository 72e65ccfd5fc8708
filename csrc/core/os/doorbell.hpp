// Sleeping until there is something to do.
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdint>
#include <optional>

#include "core/os/system.hpp"

namespace plait {

// A futex that costs its ringers no system call while nobody sleeps. It may lie in shared memory.
//
// No wake-up is lost: a ringer stores its news, fences and reads `sleepers_`, while a sleeper
// raises `sleepers_`, fences and looks for news. One of the two must see the other.
class alignas(kCacheLine) Doorbell {
 public:
  static void fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

  void ring() {
    fence();
    ring_after_fence();
  }

  void ring_after_fence() {
    if (sleepers_.load(std::memory_order_relaxed) == 0) return;
    rings_.fetch_add(1, std::memory_order_release);
    syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }

  // Sleeps until a ring, a signal handler or the deadline, unless `news()` finds some.
  // Returns whether there may be news.
  bool sleep_unless(auto news, Clock::time_point deadline) {
    const Sleeper counted(sleepers_);
    const uint32_t rings = rings_.load(std::memory_order_acquire);
    fence();
    if (news()) return true;
    const int64_t nanoseconds = std::chrono::nanoseconds(deadline - Clock::now()).count();
    if (nanoseconds <= 0) return false;
    const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    return syscall(SYS_futex, &rings_, FUTEX_WAIT, rings, &timeout, nullptr, 0) == 0 ||
           errno == EAGAIN;
  }

 private:
  struct Sleeper {
    explicit Sleeper(std::atomic<uint32_t>& count) : count(count) { ++count; }
    ~Sleeper() { --count; }
    std::atomic<uint32_t>& count;
  };

  std::atomic<uint32_t> rings_{0};
  std::atomic<uint32_t> sleepers_{0};
};

inline void cpu_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// How a thread with nothing to do passes the time: it spins, then offers its core, then sleeps.
class Backoff {
 public:
  Backoff(Clock::duration spin, Clock::duration yield) : spin_(spin), yield_(yield) {}

  void reset() { idle_ = false; }

  // Returns false once it is time to sleep.
  bool linger(Clock::time_point now) {
    if (!std::exchange(idle_, true)) since_ = now;
    if (now - since_ < spin_) {
      cpu_pause();
    } else if (now - since_ < spin_ + yield_) {
      sched_yield();
      const auto away = Clock::now() - now;
      gave_way_ = away > kSwitch;
      in_vain_ |= away > yield_;
    } else {
      in_vain_ |= gave_way_.has_value();
      return false;
    }
    return true;
  }

  // Whether its last offer was taken, if it made any.
  std::optional<bool> gave_way() const { return gave_way_; }
  // Whether offering its core took all the time that there was for that.
  bool in_vain() const { return in_vain_; }

 private:
  static constexpr auto kSwitch = std::chrono::microseconds(3);  // a yield to nobody takes less

  std::optional<bool> gave_way_;
  Clock::duration spin_, yield_;
  bool idle_ = false, in_vain_ = false;
  Clock::time_point since_;
};

// Whether a yield gets the core to a peer. It does not when an unrelated process takes a whole time
// slice instead, nor when the peer is in another scheduling group. A sleeper has neither trouble.
// Threads may lose each other's updates, which does no harm.
class YieldRecord {
 public:
  bool is_worth_trying() {
    const int rest = rest_.load(std::memory_order_relaxed);
    if (rest) rest_.store(rest - 1, std::memory_order_relaxed);
    return !rest;
  }

  // Of a wait that should have been short. One failure costs one sleep; each further one doubles
  // it.
  void note(const Backoff& backoff) {
    if (!backoff.gave_way()) return;
    const int last = penalty_.load(std::memory_order_relaxed);
    const int next = backoff.in_vain() ? std::min(2 * last + 1, kLongestRest) : last * 15 / 16;
    penalty_.store(next, std::memory_order_relaxed);
    if (backoff.in_vain()) rest_.store(next, std::memory_order_relaxed);
  }

 private:
  static constexpr int kLongestRest = 1023;  // waits

  std::atomic<int> rest_{0}, penalty_{0};
};

}  // namespace plait
