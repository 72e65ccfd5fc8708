// What the walk finds, as rows of numbers. plait.check puts them into words.
#pragma once

#include <array>

#include "budget.h"
#include "plan.h"

namespace plait::prover {

// In the order of plait.check.walk.Cause.
enum Cause {
  kWriteAfterWrite,
  kWriteAfterRead,
  kReadAfterWrite,
  kBeforeEntry,
  kAfterExit,
  kSelfOverlap,
  kUnorderedSignals,
  kUnorderedWaits,
  kOvertakingSignal,
  kLostSignal,
  kUnsignalledWrite,
  kUninitialized,
  kOverwritten,
  kRacingSelfCopy,
};

struct Fault {
  int64_t cause, task, other;
  Slice range;       // as `task` names it
  int64_t in_place;  // it needs input and output to be one array
  int64_t repeats;
};

class Faults {
 public:
  explicit Faults(const Plan& plan) : plan_(plan) {}

  // A mistake in a loop recurs on every turn. Faults of the same streams and source lines are
  // therefore counted as repeats of the first.
  void add(Cause cause, int task, int other, Slice range = {}, bool in_place = false) {
    Place first = place(task), second = place(other);
    bool is_pair = cause <= kReadAfterWrite;
    if (is_pair && second < first) std::swap(first, second);
    Key key{is_pair ? kWriteAfterWrite : cause, in_place, first, second};
    auto [group, is_first] = groups_.try_emplace(key, rows.size());
    bool is_new = seen_.insert({cause, task, other}).second;
    if (is_first) {
      rows.push_back({cause, task, other, range, in_place, 0});
    } else if (Fault& fault = rows[group->second]; is_new) {
      ++fault.repeats;
    } else if (fault.task == task && fault.other == other && adjoins(fault.range, range)) {
      fault.range.length += range.length;
    }
    if (cause <= kSelfOverlap) {
      racers.insert(task);
      if (other != kNone) racers.insert(other);
    }
  }

  Vector<Fault> rows;
  Set<int64_t> racers;

 private:
  using Place = std::pair<int64_t, int64_t>;
  using Key = std::tuple<Cause, bool, Place, Place>;

  Place place(int task) const {
    return task == kNone ? Place{kNone, kNone} : Place{plan_.stream[task], plan_.origin[task]};
  }

  static bool adjoins(const Slice& left, const Slice& right) {
    return left.rank == right.rank && left.buffer == right.buffer &&
           left.start + left.length == right.start;
  }

  const Plan& plan_;
  Map<Key, size_t> groups_;
  Set<std::array<int, 3>> seen_;
};

}  // namespace plait::prover
