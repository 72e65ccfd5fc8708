#include "greedy.h"

#include <bit>
#include <limits>

namespace plait::arena {
namespace {

struct Extent {
  int64_t start, end;
};

// Sorted, and merged where they touch: a stack of a thousand buffers is one extent.
using Extents = std::vector<Extent>;

void merge_into(Extents& extents, Extent added) {
  auto first = std::ranges::lower_bound(extents, added.start, {}, &Extent::end);
  auto last = std::ranges::upper_bound(extents, added.end, {}, &Extent::start);
  if (first != last) {
    added = {std::min(added.start, first->start), std::max(added.end, (last - 1)->end)};
  }
  extents.insert(extents.erase(first, last), added);
}

// A segment tree over time, of the memory that is taken.
class Occupancy {
 public:
  explicit Occupancy(int sections)
      : whole_{0, static_cast<int>(std::bit_ceil(static_cast<unsigned>(sections)))},
        nodes_(2 * whole_.last) {}

  void take(Span span, Extent extent) {
    visit(1, whole_, span, [&](Node& node, bool is_covered) {
      merge_into(node.sometimes, extent);
      if (is_covered) merge_into(node.throughout, extent);
    });
  }

  // By start. They may overlap.
  Extents taken_during(Span span) {
    Extents taken;
    visit(1, whole_, span, [&](Node& node, bool is_covered) {
      const Extents& more = is_covered ? node.sometimes : node.throughout;
      auto middle = taken.insert(taken.end(), more.begin(), more.end());
      std::ranges::inplace_merge(taken, middle, {}, &Extent::start);
    });
    return taken;
  }

 private:
  struct Node {
    Extents throughout, sometimes;
  };

  void visit(int node, Span range, Span span, const auto& action) {
    if (!span.meets(range)) return;
    action(nodes_[node], span.holds(range));
    if (span.holds(range)) return;
    int middle = range.first + range.length() / 2;
    visit(2 * node, {range.first, middle}, span, action);
    visit(2 * node + 1, {middle, range.last}, span, action);
  }

  Span whole_;
  std::vector<Node> nodes_;
};

int64_t choose_gap(const Buffer& buffer, const Extents& taken, bool best_fit) {
  int64_t floor = 0, chosen = -1, smallest = std::numeric_limits<int64_t>::max();
  for (Extent extent : taken) {
    if (buffer.end_from(floor) <= extent.start && extent.start - floor < smallest) {
      chosen = floor;
      smallest = extent.start - floor;
      if (!best_fit) break;
    }
    floor = std::max(floor, extent.end);
  }
  return buffer.offset_from(chosen < 0 ? floor : chosen);
}

}  // namespace

std::vector<int64_t> place_greedily(const std::vector<Buffer>& buffers, bool best_fit,
                                    Meter& meter) {
  Occupancy occupancy(count_sections(buffers));
  std::vector<int64_t> offsets;
  for (const Buffer& buffer : buffers) {
    Extents taken = occupancy.taken_during(buffer.span);
    int64_t offset = offsets.emplace_back(choose_gap(buffer, taken, best_fit));
    occupancy.take(buffer.span, {offset, offset + buffer.size});
    meter.spend(100 + 10 * std::ssize(taken));
  }
  return offsets;
}

}  // namespace plait::arena
