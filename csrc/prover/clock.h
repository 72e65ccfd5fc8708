// Vector clocks. An entry belongs to a *lane*: a chain of streams of one rank, each of which begins
// after the one before has ended. Thousands of short streams thus need only a few entries.
#pragma once

#include <algorithm>

#include "times.h"

namespace plait::prover {

// The clock's own entry is kept apart and the others are copied on write, so a run of signals
// shares one vector.
class Clock {
 public:
  Event now;

  uint32_t time_in(int lane) const {
    if (lane == now.lane) return now.time;
    return others_ ? others_->at(lane) : 0;
  }

  bool covers(Event event) const { return time_in(event.lane) >= event.time; }

  void join(const Clock& other) {
    if (!covers(other.now)) Times::raise(others_, other.others_.get(), other.now);
  }

 private:
  std::shared_ptr<Times> others_;
};

class Lanes {
 public:
  explicit Lanes(int ranks) : of_rank_(ranks), ended_(ranks) {}

  // The point from which a new stream counts: the end of a lane that it follows, or a new lane.
  Event open(int rank, const Clock& clock) {
    Vector<Event>& ended = ended_[rank];
    Budget::spend(ended.size());
    for (Event& end : ended) {
      if (!clock.covers(end)) continue;
      std::swap(end, ended.back());
      Event start = ended.back();
      ended.pop_back();
      return start;
    }
    of_rank_[rank].push_back(count_);
    return {count_++, 0};
  }

  void close(int rank, Event end) { ended_[rank].push_back(end); }

  // A rank's entry precedes all its tasks, and reaches other ranks only through them.
  bool follows_entry(int rank, const Clock& clock) const {
    const Vector<int>& lanes = of_rank_[rank];
    auto seen = std::ranges::find_if(lanes, [&](int lane) { return clock.time_in(lane) > 0; });
    Budget::spend(1 + (seen - lanes.begin()));
    return seen != lanes.end();
  }

 private:
  int count_ = 0;
  Vector<Vector<int>> of_rank_;
  Vector<Vector<Event>> ended_;
};

}  // namespace plait::prover
