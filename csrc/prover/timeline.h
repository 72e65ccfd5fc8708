// When a plan's tasks run, for the cost model and the viewer. No proof depends on it. The plan may
// be faulty, so an index that is out of range throws.
#pragma once

#include <vector>

#include "plan.h"

namespace plait::prover {

// A task, with those that it directly follows.
struct OrderedTask {
  int64_t task, previous, signal;
};

struct Timing {
  int64_t start = 0, end = 0, cause = kNone;
};

using Order = std::span<const OrderedTask>;

// Each task after all that it follows. Those that a deadlock holds up are left out.
std::vector<OrderedTask> running_order(Column kinds, Column streams, Column channels,
                                       Column initial, Column capacities, size_t stream_count);

// Per task, if every stream had a core to itself. A latency lies between a signal and its wait.
std::vector<Timing> timings(Order order, Column durations, Column latencies);

// Whether every rank hears from all, directly or not. `actors` has each task's rank.
bool synchronises(Order order, Column actors, int64_t ranks);

}  // namespace plait::prover
