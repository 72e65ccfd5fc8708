// Bounds on a proof's memory and time. Forty copies can cut a buffer into 2^40 intervals, so the
// size of a plan alone bounds neither.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace plait::prover {

struct OverBudget : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The containers below are charged to the budget of their thread, which must outlive them.
class Budget {
 public:
  // Steps are weighted by cost: one per clock entry, this many per task or interval.
  static constexpr int64_t kVisit = 64;

  Budget(int64_t bytes, int64_t visits, std::function<void()> heartbeat)
      : max_bytes_(bytes),
        max_steps_(visits * kVisit),
        heartbeat_(std::move(heartbeat)),
        outer_(current_) {
    current_ = this;
  }
  Budget(const Budget&) = delete;
  ~Budget() { current_ = outer_; }

  static void take(int64_t bytes) {
    Budget& self = *current_;
    if ((self.bytes_ += bytes) > self.max_bytes_) {
      throw OverBudget("more than " + std::to_string(self.max_bytes_ >> 20) + " MiB of memory");
    }
  }

  static void give_back(int64_t bytes) { current_->bytes_ -= bytes; }

  static void spend(int64_t steps) {
    Budget& self = *current_;
    if ((self.steps_ += steps) < self.next_heartbeat_) return;
    if (self.steps_ > self.max_steps_) {
      throw OverBudget("more than " + std::to_string(self.max_steps_ / kVisit) + " steps");
    }
    self.next_heartbeat_ = self.steps_ + kHeartbeatSteps;
    self.heartbeat_();
  }

 private:
  static constexpr int64_t kHeartbeatSteps = kVisit << 17;
  static inline thread_local Budget* current_ = nullptr;

  int64_t max_bytes_, max_steps_;
  int64_t bytes_ = 0, steps_ = 0, next_heartbeat_ = kHeartbeatSteps;
  std::function<void()> heartbeat_;
  Budget* outer_;  // a heartbeat may start another proof
};

template <class T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <class U>
  Metered(const Metered<U>&) {}

  T* allocate(size_t count) {
    Budget::take(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, size_t count) {
    Budget::give_back(count * sizeof(T));
    std::allocator<T>().deallocate(memory, count);
  }
  bool operator==(const Metered&) const = default;
};

template <class T>
using Vector = std::vector<T, Metered<T>>;
template <class T>
using List = std::list<T, Metered<T>>;
template <class T>
using Set = std::set<T, std::less<T>, Metered<T>>;
template <class Key, class T>
using Map = std::map<Key, T, std::less<Key>, Metered<std::pair<const Key, T>>>;

}  // namespace plait::prover
