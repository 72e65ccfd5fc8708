#include "timeline.h"

#include <algorithm>
#include <deque>
#include <stdexcept>

namespace plait::prover {
namespace {

int64_t at(Column column, int64_t index) {
  if (size_t(index) >= column.size()) throw std::out_of_range("a plan's index is out of range");
  return column[index];
}

// Queues of numbers, each of which is in at most one. A mesh has a million, so none allocates.
class Queues {
 public:
  Queues(size_t queues, size_t numbers) : ends_(queues), next_(numbers) {}

  bool is_empty(int64_t queue) const { return front(queue) == kNone; }
  int64_t front(int64_t queue) const { return ends_.at(queue).first; }

  void push(int64_t queue, int64_t number) {
    Ends& ends = ends_.at(queue);
    next_.at(number) = kNone;
    (ends.first == kNone ? ends.first : next_[ends.last]) = number;
    ends.last = number;
  }

  int64_t pop(int64_t queue) {
    const int64_t number = front(queue);
    ends_[queue].first = next_[number];
    return number;
  }

 private:
  struct Ends {
    int64_t first = kNone, last = kNone;
  };
  std::vector<Ends> ends_;
  std::vector<int64_t> next_;
};

int64_t saturated_sum(int64_t left, int64_t right) {
  int64_t sum;
  return __builtin_add_overflow(left, right, &sum) ? INT64_MAX : sum;
}

}  // namespace

std::vector<OrderedTask> running_order(Column kinds, Column streams, Column channels,
                                       Column initial, Column capacities, size_t stream_count) {
  Queues pending(stream_count, kinds.size()), unconsumed(initial.size(), kinds.size());
  Queues blocked(initial.size(), stream_count);
  std::deque<int64_t> ready;
  for (size_t task = 0; task < kinds.size(); ++task) {
    const int64_t stream = at(streams, task);
    if (pending.is_empty(stream)) ready.push_back(stream);
    pending.push(stream, task);
  }
  std::vector<int64_t> credits(initial.begin(), initial.end()), counts = credits;
  std::vector<int64_t> last(stream_count, kNone);
  std::vector<OrderedTask> order;
  order.reserve(kinds.size());
  for (; !ready.empty(); ready.pop_front()) {
    for (const int64_t stream = ready.front(); !pending.is_empty(stream);) {
      const int64_t task = pending.front(stream);
      int64_t signal = kNone;
      if (const bool signals = kinds[task] == kSignal; signals || kinds[task] == kWait) {
        const int64_t channel = at(channels, task), capacity = at(capacities, channel);
        int64_t& count = counts.at(channel);
        if (signals ? capacity > 0 && count >= capacity : count <= 0) {
          blocked.push(channel, stream);
          break;
        }
        count += signals ? 1 : -1;
        if (signals) {
          unconsumed.push(channel, task);
        } else if (credits[channel] > 0) {
          --credits[channel];
        } else {
          signal = unconsumed.pop(channel);
        }
        while (!blocked.is_empty(channel)) ready.push_back(blocked.pop(channel));
      }
      order.push_back({task, last[stream], signal});
      last[stream] = pending.pop(stream);
    }
  }
  return order;
}

std::vector<Timing> timings(Order order, Column durations, Column latencies) {
  std::vector<Timing> all(durations.size());
  auto end_of = [&](int64_t task) { return task == kNone ? 0 : all.at(task).end; };
  for (const auto& [task, previous, signal] : order) {
    const int64_t free = end_of(previous);
    const int64_t arrival = saturated_sum(end_of(signal), at(latencies, task));
    const int64_t start = std::max(free, arrival);
    all.at(task) = {start, saturated_sum(start, at(durations, task)),
                    arrival > free ? signal : previous};
  }
  return all;
}

bool synchronises(Order order, Column actors, int64_t ranks) {
  // A bit per rank, for 64 ranks in each pass.
  std::vector<uint64_t> heard(actors.size()), by_rank(ranks);
  auto heard_by = [&](int64_t task) { return task == kNone ? 0 : heard.at(task); };
  for (int64_t first = 0; first < ranks; first += 64) {
    auto bit = [&](int64_t rank) {
      return uint64_t(rank - first) < 64 ? uint64_t{1} << (rank - first) : 0;
    };
    uint64_t all = 0;
    for (int64_t rank = 0; rank < ranks; ++rank) all |= by_rank[rank] = bit(rank);
    for (const auto& [task, previous, signal] : order) {
      const int64_t rank = at(actors, task);
      by_rank.at(rank) |= heard[task] = heard_by(previous) | heard_by(signal) | bit(rank);
    }
    if (std::ranges::count(by_rank, all) != ranks) return false;
  }
  return true;
}

}  // namespace plait::prover
