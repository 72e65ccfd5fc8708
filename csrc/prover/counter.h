// A *counter* is a plain channel that several streams signal. If they do so in no fixed order, the
// k-th wait has seen k signals, but not always the same ones. It is then *partial*, and is given no
// order. The next wait that is not partial follows all signals up to its own.
//
// Wait k is not partial if each signal after the k-th follows that wait, or follows the first k
// signals and cannot overtake them: no later signal can then stand in for one of those.
#pragma once

#include "clock.h"

namespace plait::prover {

class Counter {
 public:
  // A wait may turn out to be partial after the walk has relied on it. The walk then starts again,
  // in the same order, and only that knowledge is kept.
  void restart() {
    signals_.clear();
    waits_.clear();
  }

  // Returns false if the walk must start again.
  bool signal(const Clock& clock, int stream, bool crosses_hosts) {
    if (is_partial_.size() == signals_.size()) is_partial_.push_back(false);
    size_t passed = waits_.size();
    while (passed && !clock.covers(waits_[passed - 1])) --passed;
    size_t first = passed;
    while (first && is_partial_[first - 1]) --first;
    Budget::spend(Budget::kVisit / 8 * (signals_.size() - first));
    auto stays_ahead = [&](const Signal& earlier) {
      return clock.covers(earlier.event) && (!earlier.crosses_hosts || earlier.stream == stream);
    };
    while (first < signals_.size() && stays_ahead(signals_[first])) ++first;

    bool holds = true;
    for (size_t wait = std::max(first, passed); wait < signals_.size(); ++wait) {
      holds &= is_partial_[wait] || wait >= waits_.size();
      is_partial_[wait] = true;
    }
    signals_.push_back({clock.now, stream, crosses_hosts});
    return holds;
  }

  bool next_wait_is_partial() const { return is_partial_[waits_.size()]; }
  void wait(Event event) { waits_.push_back(event); }

 private:
  struct Signal {
    Event event;
    int stream;
    bool crosses_hosts;
  };

  Vector<Signal> signals_;
  Vector<Event> waits_;
  Vector<bool> is_partial_;
};

using Counters = Map<int64_t, Counter>;  // by channel

// A capacity would let signals compete, and with an initial count or with unequal numbers of
// signals and waits some signal is never awaited.
inline Counters find_counters(const Plan& plan) {
  struct Uses {
    int signaller = kNone, surplus = 0;
    bool is_shared = false;
  };
  Vector<Uses> all(plan.initial.size());
  for (int task = 0; task < plan.tasks(); ++task) {
    if (plan.kind[task] < kSignal) continue;
    Uses& uses = all[plan.channel[task]];
    uses.surplus += plan.kind[task] == kSignal ? 1 : -1;
    if (plan.kind[task] == kWait) continue;
    uses.is_shared |= uses.signaller != kNone && uses.signaller != plan.stream[task];
    uses.signaller = plan.stream[task];
  }
  Counters counters;
  for (size_t channel = 0; channel < all.size(); ++channel) {
    const bool is_plain =
        !(plan.initial[channel] || plan.one_bit[channel] || plan.capacity[channel]);
    if (is_plain && all[channel].is_shared && !all[channel].surplus) counters.try_emplace(channel);
  }
  return counters;
}

}  // namespace plait::prover
