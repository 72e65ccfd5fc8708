#include "walk.h"

#include <utility>

namespace plait::prover {

Walk::Walk(const Plan& plan, Counters& counters, bool traces)
    : values(plan.ranks()),
      faults(plan),
      harmful(plan),
      harmless(plan),
      contributions(plan.tasks()),
      plan_(plan),
      lanes_(plan.ranks()),
      flow_(traces ? std::make_optional<Flow>(plan, links_) : std::nullopt),
      memory_(plan, lanes_, links_, values, faults, traces ? &*flow_ : nullptr),
      streams_(plan.stream_ranks.size()),
      channels_(plan.initial.size()),
      ranks_(plan.ranks()),
      successors_(plan.tasks()) {
  for (int task = plan.tasks() - 1; task >= 0; --task) {
    successors_[task] = std::exchange(streams_[plan.stream[task]].next, task);
  }
  for (size_t channel = 0; channel < channels_.size(); ++channel) {
    channels_[channel].credits = plan.initial[channel];
  }
  for (auto& [channel, counter] : counters) {
    counter.restart();
    channels_[channel].counter = &counter;
  }
  for (size_t stream = 0; stream < streams_.size(); ++stream) {
    if (streams_[stream].next == kNone) continue;
    ++ranks_[plan.stream_ranks[stream]].running;
    ready_.push_back(stream);
  }
}

void Walk::run() {
  for (int rank = 0; rank < plan_.ranks(); ++rank) {
    if (ranks_[rank].running == 0) exit_rank(rank);
  }
  drain();
  for (const Stream& stream : streams_) {
    if (stream.next != kNone) stuck.push_back(stream.next);
  }
  // Capacities give no order, so what lies beyond a full channel can still be checked.
  bounded_ = false;
  for (Channel& channel : channels_) {
    while (!channel.blocked_signallers.empty()) wake_one(channel.blocked_signallers);
  }
  drain();
  for (int rank = 0; rank < plan_.ranks(); ++rank) memory_.add_results(rank, results);
  if (flow_ && !must_restart) flow_->judge(harmful, harmless);
}

void Walk::drain() {
  for (; !ready_.empty(); ready_.pop_front()) advance(ready_.front());
}

void Walk::advance(int stream) {
  for (int& task = streams_[stream].next; task != kNone; task = successors_[task], ++tasks_done) {
    Budget::spend(Budget::kVisit);
    if (plan_.kind[task] == kSignal) {
      if (!signal(task)) return;
    } else if (plan_.kind[task] == kWait) {
      if (!wait(task)) return;
    } else {
      contributions[task] = memory_.run(task, tick(task));
    }
  }
  end_stream(stream);
}

bool Walk::signal(int task) {
  int64_t index = plan_.channel[task], stream = plan_.stream[task];
  int64_t capacity = plan_.capacity[index], receiver = plan_.receiver[index];
  Channel& channel = channels_[index];
  if (bounded_ && capacity > 0 && channel.count() >= capacity) {
    channel.blocked_signallers.push_back(stream);
    return false;
  }
  const Clock& clock = tick(task);
  auto crosses_hosts = [&](int signal) {
    return receiver != kNone && plan_.crosses_hosts(signal, receiver);
  };
  int previous = channel.last_signal.task;
  bool surely_empty = channel.count() == 0 && clock.covers(channel.last_wait.event);
  if (channel.counter) {
    must_restart |= !channel.counter->signal(clock, stream, crosses_hosts(task));
  } else if (!clock.covers(channel.last_signal.event)) {
    faults.add(kUnorderedSignals, task, previous);
  } else if (!surely_empty && plan_.one_bit[index] && capacity != 1) {
    faults.add(kLostSignal, task, previous);
  } else if (!surely_empty && previous != kNone && plan_.stream[previous] != stream &&
             crosses_hosts(previous)) {
    faults.add(kOvertakingSignal, task, previous);
  }
  channel.last_signal = {task, clock.now};
  LinkPosition link_position =
      crosses_hosts(task) ? links_.signal(stream, receiver) : LinkPosition{};
  channel.signals.push_back({clock, link_position});
  wake_one(channel.blocked_waiters);
  return true;
}

bool Walk::wait(int task) {
  Channel& channel = channels_[plan_.channel[task]];
  Clock& clock = streams_[plan_.stream[task]].clock;
  if (channel.count() == 0) {
    channel.blocked_waiters.push_back(plan_.stream[task]);
    return false;
  }
  // Judged before the join: otherwise this wait could have taken the earlier one's signal.
  if (!clock.covers(channel.last_wait.event)) {
    faults.add(kUnorderedWaits, task, channel.last_wait.task);
  }
  List<Signal> followed;
  if (channel.credits > 0) {
    --channel.credits;
  } else if (channel.counter && channel.counter->next_wait_is_partial()) {
    ++channel.held;
    partial_waits.push_back(task);
  } else {
    auto first = channel.signals.begin();
    auto end = std::next(first, std::exchange(channel.held, 0) + 1);
    followed.splice(followed.end(), channel.signals, first, end);
  }
  for (const Signal& signal : followed) clock.join(signal.clock);
  channel.last_wait = {task, tick(task).now};
  if (channel.counter) channel.counter->wait(clock.now);
  for (const Signal& signal : followed) {
    if (signal.link_position.link != kNone) links_.consume(signal.link_position, clock.now);
  }
  wake_one(channel.blocked_signallers);
  return true;
}

Clock& Walk::tick(int task) {
  Clock& clock = streams_[plan_.stream[task]].clock;
  if (clock.now.lane == kNone) clock.now = lanes_.open(plan_.rank_of(task), clock);
  ++clock.now.time;
  return clock;
}

void Walk::wake_one(Vector<int>& blocked) {
  if (blocked.empty()) return;
  ready_.push_back(blocked.back());
  blocked.pop_back();
}

void Walk::end_stream(int stream) {
  links_.each_unsignalled(stream, [&](int task, int rank) {
    faults.add(kUnsignalledWrite, task, kNone, {rank, kScratch, 0, 0});
  });
  int rank = plan_.stream_ranks[stream];
  Clock clock = std::exchange(streams_[stream].clock, {});
  lanes_.close(rank, clock.now);
  ranks_[rank].ended.join(clock);
  if (--ranks_[rank].running == 0) exit_rank(rank);
}

void Walk::exit_rank(int rank) {
  Clock clock = std::exchange(ranks_[rank].ended, {});
  memory_.exit(rank, clock);
  for (int other = 0; other < plan_.ranks(); ++other) {
    if (other == rank || lanes_.follows_entry(other, clock)) continue;
    early_exits.push_back({rank, other});
    break;
  }
}

}  // namespace plait::prover
