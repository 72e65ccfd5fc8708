// The entries of a vector clock. In a ring every stream hears of all lanes, and an array is best.
// In a mesh of 128 ranks there are 16,384 lanes and a stream hears of 256, so those are listed.
#pragma once

#include <algorithm>

#include "budget.h"
#include "plan.h"

namespace plait::prover {

struct Event {
  int lane = kNone;
  uint32_t time = 0;  // from 1; every clock covers the default event
};

class Times {
 public:
  uint32_t at(int lane) const {
    if (listed_.empty()) return size_t(lane) < by_lane_.size() ? by_lane_[lane] : 0;
    auto entry = std::ranges::lower_bound(listed_, lane, {}, &Event::lane);
    return entry != listed_.end() && entry->lane == lane ? entry->time : 0;
  }

  // Makes `mine` cover `theirs` and one more event. Either may be null, and `mine` may be shared.
  static void raise(std::shared_ptr<Times>& mine, const Times* theirs, Event latest);

 private:
  size_t width() const { return listed_.empty() ? by_lane_.size() : listed_.back().lane + 1; }
  void spread(size_t width);
  void raise_in_array(const Times& other);
  const Vector<Event>& as_list(Vector<Event>& spare) const;

  // One of the two is empty.
  Vector<uint32_t> by_lane_;
  Vector<Event> listed_;  // by rising lane
  size_t known_ = 0;      // at least so many entries are not 0
};

}  // namespace plait::prover
