// Decides what to try next. Any placement can be lowered until no buffer can drop, so only such
// placements are tried: on the floor of a valley either a buffer starts, or the space stays empty.
#pragma once

#include <tuple>

#include "skyline.h"

namespace plait::arena {

// Sections of one level between higher walls. A wall that no unplaced buffer crosses is endless.
struct Valley {
  Span span;
  Level level, left, right;

  int64_t floor() const { return floor_of(level); }
  Level rim() const { return std::min(left, right); }
  Span with_walls() const {
    return {span.first - (left != kEndless), span.last + (right != kEndless)};
  }
};

// Every way to go on from one spot. They depend on the valley and its walls alone.
struct Branching {
  Valley valley;
  Span spot;
  std::optional<Level> if_empty = {};  // the spot's level if it may stay empty
  bool has_buffers = false;            // Some can start on the spot.
  std::optional<int> forced = {};      // This one is as good as any other.
};

class Brancher {
 public:
  Brancher(const std::vector<Buffer>& buffers, const Skyline& skyline, Meter& meter);

  // Draws other preferences, from a fixed sequence.
  void vary();
  // Spots where the search has failed are decided earlier.
  void blame(Span span);
  // Nothing if every buffer is placed.
  std::optional<Branching> choose();
  // Appends the buffers that can start on the spot, the most promising last.
  void list_buffers(const Branching& branching, std::vector<int>& moves);

 private:
  using Cost = std::tuple<bool, Level, double, int64_t>;
  struct Choice {
    Branching branching;
    std::optional<Cost> cost = {};  // none if there is nothing to choose between
  };

  Valley plateau_from(int first) const;
  Choice best_spot(const Valley& valley);
  bool can_start(int buffer, const Valley& valley) const;
  void for_each_inside(const Valley& valley, const auto& action);
  uint64_t draw(uint64_t bound) { return scrambled(++draws_) % bound; }

  const std::vector<Buffer>& buffers_;
  const Skyline& skyline_;
  Meter& meter_;
  bool can_reorder_;           // Moving a stack of buffers breaks no alignment and no ceiling.
  std::vector<int> starters_;  // per section: how many more buffers can start than in the last
  std::vector<int64_t> failures_;

  uint64_t draws_ = 0;
  std::vector<double> priorities_;
  bool lowest_first_ = false;
  int snugness_ = 0;
};

}  // namespace plait::arena
