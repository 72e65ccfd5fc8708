// What the greedy planner and the search share. Time is cut into sections, numbered from 0.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

namespace plait::arena {

// The sections [first, last).
struct Span {
  int first, last;

  int length() const { return last - first; }
  bool meets(Span other) const { return first < other.last && other.first < last; }
  bool holds(Span other) const { return first <= other.first && other.last <= last; }
  Span joined(Span other) const {
    return {std::min(first, other.first), std::max(last, other.last)};
  }
  bool operator==(const Span&) const = default;
};

struct Buffer {
  Span span;
  int64_t size, alignment;
  int64_t ceiling;  // It must end here or lower.

  int64_t offset_from(int64_t floor) const {
    return alignment == 1 ? floor : (floor + alignment - 1) / alignment * alignment;
  }
  int64_t end_from(int64_t floor) const { return offset_from(floor) + size; }
  bool operator==(const Buffer&) const = default;
};

inline int count_sections(const std::vector<Buffer>& buffers) {
  int count = 0;
  for (const Buffer& buffer : buffers) count = std::max(count, buffer.span.last);
  return count;
}

// Counts work in steps, about one per section or buffer looked at. A clock would make ranks
// disagree.
class Meter {
 public:
  explicit Meter(std::function<void(int64_t)> heartbeat) : heartbeat_(std::move(heartbeat)) {}

  int64_t steps() const { return steps_; }
  void spend(int64_t steps) {
    if ((steps_ += steps) < next_heartbeat_) return;
    next_heartbeat_ = steps_ + kHeartbeatSteps;
    heartbeat_(steps_);
  }

 private:
  static constexpr int64_t kHeartbeatSteps = 1 << 23;

  int64_t steps_ = 0, next_heartbeat_ = kHeartbeatSteps;
  std::function<void(int64_t)> heartbeat_;
};

// SplitMix64's finaliser. The standard library's distributions differ between platforms.
inline uint64_t scrambled(uint64_t value) {
  value += 0x9e3779b97f4a7c15;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

}  // namespace plait::arena
