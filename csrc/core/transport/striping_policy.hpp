// Whether one direction of a link is striped.
//
// Where each flow is capped, striping multiplies the rate. Where the link is the limit, it lowers
// the rate, as the flows compete and the slowest decides. Nothing tells which it is, so both ways
// are measured: the better is kept, and the other gets a short trial ever more rarely.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plait {

constexpr size_t kMaxLanes = 8;

// A connection's totals. It is busy while it has bytes that are unsent or unacknowledged.
struct FlowCounters {
  static FlowCounters of(int socket);

  uint64_t acknowledged_bytes = 0, busy_us = 0, receiver_limited_us = 0;
  uint32_t unsent_bytes = 0;
};

class StripingPolicy {
 public:
  // It is told of the lanes now and then, during large writes. `work_us` is the time that this rank
  // has spent on writing and reading them since.
  void observe(std::span<const FlowCounters> lanes, uint64_t work_us);
  // The network, and not the sender or the receiver, has held the one lane back.
  bool wants_lanes() const { return wants_lanes_; }
  bool stripes() const { return prefers_stripes_ != is_on_trial_; }

 private:
  void judge(double rate);

  std::array<FlowCounters, kMaxLanes> at_start_{};  // of the present period of measurement
  bool wants_lanes_ = false, prefers_stripes_ = false, is_on_trial_ = false;
  bool is_settling_ = true;  // the period holds what was written the other way, and does not count
  uint64_t work_us_ = 0;
  double preferred_rate_ = 0;
  unsigned periods_ = 0, periods_between_trials_ = 1;
  unsigned looks_ = 0, backlogs_ = 0;
};

}  // namespace plait
