// A task's use of memory, and the arrays of intervals that such uses are kept in.
#pragma once

#include "links.h"

namespace plait::prover {

struct Access {
  int task = kNone;
  int buffer = kNone;
  Event event;
  LinkPosition link_position;  // of a write to another host

  // `clock` is that of the later access.
  bool precedes(const Access& later, const Clock& clock, const Links& links) const {
    if (link_position.link == kNone) return clock.covers(event);
    if (link_position.link == later.link_position.link) {
      return task == later.task || link_position.number < later.link_position.number;
    }
    return links.has_landed(link_position, clock);
  }
};

// Returns the interval that begins at the position, cutting one in two if need be. An array is a
// map of intervals by their starts, and an empty one marks its end.
auto cut(auto& array, int64_t position) {
  auto next = array.lower_bound(position);
  if (next->first == position) return next;
  auto& whole = std::prev(next)->second;
  Budget::spend(whole.reads.size());
  return array.emplace_hint(next, position, whole);
}

}  // namespace plait::prover
