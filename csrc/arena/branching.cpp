#include "branching.h"

namespace plait::arena {

Brancher::Brancher(const std::vector<Buffer>& buffers, const Skyline& skyline, Meter& meter)
    : buffers_(buffers),
      skyline_(skyline),
      meter_(meter),
      can_reorder_(std::ranges::all_of(buffers,
                                       [&](const Buffer& each) {
                                         return each.alignment == 1 &&
                                                each.ceiling == buffers[0].ceiling;
                                       })),
      starters_(skyline.size() + 1),
      failures_(skyline.size()) {}

void Brancher::vary() {
  lowest_first_ = draw(2);
  snugness_ = draw(3);
  uint64_t measure = draw(4), noise = 256 << draw(4);
  priorities_.clear();
  for (const Buffer& buffer : buffers_) {
    double length = buffer.span.length(), size = buffer.size;
    double measures[] = {length, length * size, length * length * size, size};
    priorities_.push_back(measures[measure] * (1024 + draw(noise)));
  }
  for (int64_t& failures : failures_) failures -= failures / 4;
  meter_.spend(2 * buffers_.size());
}

void Brancher::blame(Span span) {
  for (int at = span.first; at < span.last; ++at) ++failures_[at];
}

void Brancher::for_each_inside(const Valley& valley, const auto& action) {
  int first = skyline_.first_buffer_from(valley.span.first);
  int last = skyline_.first_buffer_from(valley.span.last);
  meter_.spend(last - first);
  for (int number = first; number < last; ++number) {
    if (!skyline_.is_placed(number) && valley.span.holds(buffers_[number].span)) action(number);
  }
}

bool Brancher::can_start(int number, const Valley& valley) const {
  const Buffer& buffer = buffers_[number];
  if (buffer.end_from(valley.floor()) > buffer.ceiling) return false;
  bool waits_for_twin = number && buffers_[number - 1] == buffer && !skyline_.is_placed(number - 1);
  if (waits_for_twin) return false;
  int support = buffer.span.first;
  while (support < buffer.span.last && !skyline_[support].is_solid) ++support;
  meter_.spend(1 + support - buffer.span.first);
  return support < buffer.span.last;
}

Valley Brancher::plateau_from(int first) const {
  Level level = skyline_[first].level;
  int last = first + 1;
  while (skyline_[last - 1].continuing && skyline_[last].level == level) ++last;
  meter_.spend(1 + last - first);
  return {{first, last},
          level,
          first && skyline_[first - 1].continuing ? skyline_[first - 1].level : kEndless,
          skyline_[last - 1].continuing ? skyline_[last].level : kEndless};
}

std::optional<Branching> Brancher::choose() {
  int first = 0;
  while (first < skyline_.size() && !skyline_[first].unplaced) ++first;
  if (first == skyline_.size()) return {};
  meter_.spend(first / 4);
  // What lies beyond an endless wall is another problem, and waits.
  std::optional<Choice> best;
  for (Valley valley = plateau_from(first);; valley = plateau_from(valley.span.last)) {
    if (valley.level < valley.rim()) {
      Choice choice = best_spot(valley);
      if (!choice.cost) return choice.branching;
      if (!best || choice.cost < best->cost) best = choice;
    }
    if (valley.right == kEndless) return best->branching;
  }
}

Brancher::Choice Brancher::best_spot(const Valley& valley) {
  auto [first, last] = valley.span;
  int64_t lowest_end = kEndless, rim = floor_of(valley.rim());
  std::optional<int> spanning;
  std::fill(&starters_[first], &starters_[last] + 1, 0);
  for_each_inside(valley, [&](int number) {
    const Buffer& buffer = buffers_[number];
    lowest_end = std::min(lowest_end, buffer.end_from(valley.floor()));
    if (is_closed(valley.level) || !can_start(number, valley)) return;
    ++starters_[buffer.span.first];
    --starters_[buffer.span.last];
    if (buffer.span == valley.span) spanning = number;
  });
  if (is_closed(valley.level) || lowest_end == kEndless) {
    // The valley stays empty up to its rim: a dead end, if some buffer could drop into that hole.
    if (lowest_end <= rim) return {{valley, valley.span}};
    return {{valley, valley.span, valley.rim()}};
  }
  // A buffer that meets all the others can be moved beneath them.
  if (spanning && valley.rim() == kEndless && can_reorder_) {
    return {{.valley = valley, .spot = valley.span, .forced = spanning}};
  }

  int64_t next_floor = std::max(valley.floor() + 1, std::min(lowest_end, rim));
  auto branching_at = [&](Span spot, bool has_buffers) {
    Branching branching{.valley = valley, .spot = spot, .has_buffers = has_buffers};
    if (skyline_[spot.first].latest_start >= next_floor) branching.if_empty = closed(valley.level);
    return branching;
  };
  meter_.spend(2 * valley.span.length());
  std::optional<Cost> least;
  int best = first;
  for (int at = first, starters = 0; at < last; ++at) {
    if (!(starters += starters_[at])) {
      int end = at + 1;
      while (end < last && !starters_[end]) ++end;
      return {branching_at({at, end}, false)};
    }
    int64_t latest_start = skyline_[at].latest_start;
    double ways = starters + (latest_start >= next_floor);
    Cost cost{ways > 1, lowest_first_ ? valley.level : 0, ways / (1 + failures_[at]),
              latest_start - valley.floor()};
    if (!least || cost < *least) {
      least = cost;
      best = at;
    }
  }
  return {branching_at({best, best + 1}, true), least};
}

void Brancher::list_buffers(const Branching& branching, std::vector<int>& moves) {
  if (branching.forced) moves.push_back(*branching.forced);
  if (!branching.has_buffers) return;
  const Valley& valley = branching.valley;
  size_t first = moves.size();
  for_each_inside(valley, [&](int number) {
    if (buffers_[number].span.meets(branching.spot) && can_start(number, valley)) {
      moves.push_back(number);
    }
  });
  // A buffer that touches the walls, or ends level with them, leaves the skyline smooth.
  std::ranges::sort(moves.begin() + first, moves.end(), {}, [&](int number) {
    const Buffer& buffer = buffers_[number];
    Level top = open_at(buffer.end_from(valley.floor()));
    bool left = buffer.span.first == valley.span.first,
         right = buffer.span.last == valley.span.last;
    int flush = (left && top == valley.left) + (right && top == valley.right);
    int fits[] = {0, flush + (left && right), flush + left + right};
    return std::tuple(fits[snugness_], priorities_[number], number);
  });
  meter_.spend(10 * (moves.size() - first));
}

}  // namespace plait::arena
