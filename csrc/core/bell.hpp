// Sleeping until there is something to do.
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <optional>

#include "core/system.hpp"

namespace plait {

// A futex that costs its ringers no system call while nobody sleeps. It may lie in shared memory.
//
// No wake-up is lost: a ringer stores its news, fences and reads `sleepers_`, while a sleeper
// raises `sleepers_`, fences and looks for news. One of the two must see the other.
class alignas(kCacheLine) Bell {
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
      gave_way_ = Clock::now() - now > kSwitch;
    } else {
      return false;
    }
    return true;
  }

  // Whether its last offer was taken, if it made any.
  std::optional<bool> gave_way() const { return gave_way_; }

 private:
  static constexpr auto kSwitch = std::chrono::microseconds(3);  // a yield to nobody takes less

  std::optional<bool> gave_way_;
  Clock::duration spin_, yield_;
  bool idle_ = false;
  Clock::time_point since_;
};

}  // namespace plait
