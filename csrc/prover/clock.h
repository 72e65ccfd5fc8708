// Vector clocks. An entry belongs to a *lane*: a chain of streams of one rank, each of which begins
// after the one before has ended. Thousands of short streams thus need only a few entries.
#pragma once

#include <algorithm>

#include "budget.h"
#include "plan.h"

namespace plait::prover {

struct Event {
  int lane = kNone;
  uint32_t time = 0;  // from 1; every clock covers the default event
};

// The clock's own entry is kept apart and the others are copied on write, so a run of signals
// shares one vector.
class Clock {
 public:
  Event now;

  uint32_t time_in(int lane) const {
    if (lane == now.lane) return now.time;
    return size_t(lane) < width() ? (*others_)[lane] : 0;
  }

  bool covers(Event event) const { return time_in(event.lane) >= event.time; }

  void join(const Clock& other) {
    if (other.now.lane == kNone) return;
    size_t needed = std::max({width(), other.width(), size_t(other.now.lane) + 1});
    Budget::spend(needed);
    if (others_.use_count() != 1) {
      others_ = others_ ? std::make_shared<Times>(*others_) : std::make_shared<Times>();
    }
    others_->resize(needed);
    uint32_t* mine = others_->data();
    if (other.others_) {
      const uint32_t* theirs = other.others_->data();
      for (size_t lane = 0, end = other.width(); lane < end; ++lane) {
        mine[lane] = std::max(mine[lane], theirs[lane]);
      }
    }
    mine[other.now.lane] = std::max(mine[other.now.lane], other.now.time);
  }

 private:
  using Times = Vector<uint32_t>;

  size_t width() const { return others_ ? others_->size() : 0; }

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
