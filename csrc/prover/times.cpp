#include "times.h"

namespace plait::prover {
namespace {

// An entry of a list costs as much time as this many of an array.
constexpr int64_t kListedSteps = 8;

// The array then takes at most twice the memory of the list.
bool suits_array(size_t known, size_t width) { return width <= 64 + 4 * known; }

Vector<Event> merged(const Vector<Event>& left, const Vector<Event>& right, Event latest) {
  Budget::spend(kListedSteps * (left.size() + right.size() + 1));
  Vector<Event> all(left.size() + right.size());
  auto one = left.begin(), other = right.begin();
  auto end = all.begin();
  while (one != left.end() && other != right.end()) {
    const bool takes_one = one->lane <= other->lane, takes_other = other->lane <= one->lane;
    *end++ = {std::min(one->lane, other->lane),
              std::max(takes_one ? one->time : 0, takes_other ? other->time : 0)};
    one += takes_one;
    other += takes_other;
  }
  end = std::copy(other, right.end(), std::copy(one, left.end(), end));

  auto place = std::ranges::lower_bound(all.begin(), end, latest.lane, {}, &Event::lane);
  const bool is_listed = place != end && place->lane == latest.lane;
  if (is_listed) latest.time = std::max(latest.time, place->time);
  Vector<Event> exact(end - all.begin() + !is_listed);
  auto next = std::copy(all.begin(), place, exact.begin());
  *next++ = latest;
  std::copy(place + is_listed, end, next);
  return exact;
}

}  // namespace

void Times::raise(std::shared_ptr<Times>& mine, const Times* theirs, Event latest) {
  const Times none, &left = mine ? *mine : none, &right = theirs ? *theirs : none;
  const size_t width = std::max({left.width(), right.width(), size_t(latest.lane) + 1});
  const size_t known = std::max(left.known_, right.known_);
  if (suits_array(known, width)) {
    if (mine.use_count() != 1) mine = std::make_shared<Times>(left);
    mine->spread(width);
    mine->raise_in_array(right);
    mine->by_lane_[latest.lane] = std::max(mine->by_lane_[latest.lane], latest.time);
    mine->known_ = known;
    return;
  }
  Vector<Event> left_spare, right_spare;
  auto result = std::make_shared<Times>();
  result->listed_ = merged(left.as_list(left_spare), right.as_list(right_spare), latest);
  result->known_ = result->listed_.size();
  mine = std::move(result);
}

void Times::spread(size_t width) {
  Budget::spend(width);
  by_lane_.resize(width);
  for (Event entry : listed_) by_lane_[entry.lane] = entry.time;
  listed_ = Vector<Event>();
}

void Times::raise_in_array(const Times& other) {
  uint32_t* mine = by_lane_.data();
  const uint32_t* theirs = other.by_lane_.data();
  for (size_t lane = 0, end = other.by_lane_.size(); lane < end; ++lane) {
    mine[lane] = std::max(mine[lane], theirs[lane]);
  }
  for (Event entry : other.listed_) mine[entry.lane] = std::max(mine[entry.lane], entry.time);
}

const Vector<Event>& Times::as_list(Vector<Event>& spare) const {
  if (by_lane_.empty()) return listed_;
  Budget::spend(by_lane_.size());
  for (size_t lane = 0; lane < by_lane_.size(); ++lane) {
    if (by_lane_[lane]) spare.push_back({int(lane), by_lane_[lane]});
  }
  return spare;
}

}  // namespace plait::prover
