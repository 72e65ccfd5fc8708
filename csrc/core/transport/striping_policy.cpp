#include "core/transport/striping_policy.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace plait {
namespace {

// Of the busiest lane's time, which the kernel counts in ticks of up to 10 ms.
constexpr uint64_t kPeriodUs = 50'000, kSettlingUs = 20'000;
constexpr uint32_t kUnsentBacklogBytes = 32 << 10;
constexpr double kWorthwhileGain = 1.3, kClearGain = 2.5, kMostWorkShare = 0.6;
constexpr unsigned kPeriodsAfterChange = 6, kMostPeriods = 512;

// Linux's tcp_info since 4.10. The C library declares only its beginning.
struct TcpInfo {
  std::byte first[120];
  uint64_t bytes_acked;
  std::byte second[16];
  uint32_t notsent_bytes;
  std::byte third[20];
  uint64_t busy_time, rwnd_limited;
};

}  // namespace

FlowCounters FlowCounters::of(int socket) {
  TcpInfo info{};
  socklen_t bytes = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &bytes);
  return {info.bytes_acked, info.busy_time, info.rwnd_limited, info.notsent_bytes};
}

void StripingPolicy::observe(std::span<const FlowCounters> lanes, uint64_t work_us) {
  uint64_t bytes = 0, busy_us = 0, for_receiver_us = 0;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const FlowCounters &now = lanes[lane], &then = at_start_[lane];
    bytes += now.acknowledged_bytes - then.acknowledged_bytes;
    busy_us = std::max(busy_us, now.busy_us - then.busy_us);
    for_receiver_us = std::max(for_receiver_us, now.receiver_limited_us - then.receiver_limited_us);
  }
  work_us_ += work_us;
  ++looks_;
  backlogs_ += lanes[0].unsent_bytes >= kUnsentBacklogBytes;
  if (busy_us < (is_settling_ ? kSettlingUs : kPeriodUs)) return;
  std::ranges::copy(lanes, at_start_.begin());
  const bool had_time = std::exchange(work_us_, 0) < kMostWorkShare * busy_us;
  const bool had_backlog = 2 * std::exchange(backlogs_, 0) >= std::exchange(looks_, 0);
  // A receiver that is late says nothing about the network.
  if (2 * for_receiver_us > busy_us) return;
  // Nor does it hold back a rank that has no time for more.
  if (!had_time && !prefers_stripes_ && !is_on_trial_) return;
  wants_lanes_ |= had_backlog;
  if (!std::exchange(is_settling_, false) && lanes.size() > 1) judge(double(bytes) / busy_us);
}

void StripingPolicy::judge(double rate) {
  if (!is_on_trial_) {
    preferred_rate_ = rate;
    is_on_trial_ = is_settling_ = ++periods_ >= periods_between_trials_;
    return;
  }
  const bool stripes_win = prefers_stripes_ ? preferred_rate_ > kWorthwhileGain * rate
                                            : rate > kWorthwhileGain * preferred_rate_;
  const bool stays = std::exchange(prefers_stripes_, stripes_win) == stripes_win;
  // A trial of one lane costs the more, the more striping gains, and is the less likely to win.
  const bool is_clear = !stays && stripes_win && rate > kClearGain * preferred_rate_;
  const unsigned after_change = is_clear ? 8 * kPeriodsAfterChange : kPeriodsAfterChange;
  periods_between_trials_ =
      stays ? std::min(8 * periods_between_trials_, kMostPeriods) : after_change;
  periods_ = 0;
  is_on_trial_ = false;
  is_settling_ = stays;
}

}  // namespace plait
