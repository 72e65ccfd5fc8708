// A depth-first search with restarts. A failure names the sections that caused it, so the search
// can jump back over decisions elsewhere, and recognise the same dead end later.
#include "search.h"

#include <bit>

#include "branching.h"

namespace plait::arena {
namespace {

constexpr int kLeaveEmpty = -1;          // the move that is no buffer
constexpr int64_t kVisitsPerBuffer = 4;  // in the shortest dive
constexpr int64_t kStepsPerVisit = 60;
constexpr size_t kMaxUndoEntries = 1 << 22;
constexpr size_t kMaxDeadEnds = 1 << 18;

// 1, 1, 2, 1, 1, 2, 4, 1, ...: mostly short dives, but in the end one that is long enough for a
// proof.
int64_t luby(uint64_t dive) {
  while (!std::has_single_bit(dive + 1)) dive -= std::bit_floor(dive) - 1;
  return (dive + 1) / 2;
}

struct Node {
  Branching branching;
  uint64_t valley_hash;
  size_t mark, first_move;
  Span conflict;      // explains why the moves so far failed, and why there are no others
  Span changed = {};  // by the current move
};

struct DeadEnd {
  uint64_t valley_hash, conflict_hash;
  Span conflict;
};

class Search {
 public:
  Search(const std::vector<Buffer>& buffers, Meter& meter)
      : buffers_(buffers),
        meter_(meter),
        skyline_(buffers, meter),
        brancher_(buffers, skyline_, meter),
        dead_ends_(std::min(kMaxDeadEnds, std::bit_ceil(256 * buffers.size()))) {
    meter.spend(dead_ends_.size());
  }

  Answer run(int64_t budget) {
    if (skyline_.is_overfull()) return {Outcome::kImpossible};
    for (uint64_t number = 1; meter_.steps() < budget; ++number) {
      brancher_.vary();
      Outcome outcome = dive(luby(number) * kVisitsPerBuffer * buffers_.size(), budget);
      if (outcome != Outcome::kOutOfSteps) return {outcome, skyline_.offsets()};
      skyline_.undo(0);
      nodes_.clear();
      moves_.clear();
    }
    return {Outcome::kOutOfSteps};
  }

 private:
  Outcome dive(int64_t visits, int64_t budget) {
    while (visits-- > 0 && meter_.steps() < budget &&
           skyline_.mark() + moves_.size() < kMaxUndoEntries) {
      meter_.spend(kStepsPerVisit);
      std::optional<Branching> branching = brancher_.choose();
      if (!branching) return Outcome::kFound;
      Conflict conflict = expand(*branching);
      do {
        if (!back_up(conflict)) return Outcome::kImpossible;
        conflict = make_next_move();
      } while (conflict);
    }
    return Outcome::kOutOfSteps;
  }

  Conflict expand(const Branching& branching) {
    Span valley = branching.valley.with_walls();
    uint64_t hash = skyline_.hash(valley);
    const DeadEnd& known = dead_end(hash);
    if (known.valley_hash == hash && skyline_.hash(known.conflict) == known.conflict_hash) {
      return known.conflict;
    }
    nodes_.push_back({branching, hash, skyline_.mark(), moves_.size(), valley});
    if (branching.if_empty) moves_.push_back(kLeaveEmpty);
    brancher_.list_buffers(branching, moves_);
    return {};
  }

  // Returns to the latest node that has a move left which could lift the conflict.
  bool back_up(Conflict conflict) {
    for (; !nodes_.empty(); nodes_.pop_back()) {
      Node& node = nodes_.back();
      skyline_.undo(node.mark);
      if (!conflict || conflict->meets(node.changed)) {
        if (conflict) node.conflict = node.conflict.joined(*conflict);
        if (moves_.size() > node.first_move) return true;
        conflict = node.conflict;
        dead_end(node.valley_hash) = {node.valley_hash, skyline_.hash(*conflict), *conflict};
      }
      moves_.resize(node.first_move);
    }
    return false;
  }

  Conflict make_next_move() {
    Node& node = nodes_.back();
    int move = moves_.back();
    moves_.pop_back();
    node.changed = move == kLeaveEmpty ? node.branching.spot : buffers_[move].span;
    Conflict conflict = move == kLeaveEmpty ? skyline_.raise(node.changed, *node.branching.if_empty)
                                            : skyline_.place(move);
    if (conflict) brancher_.blame(node.branching.valley.span);
    return conflict;
  }

  DeadEnd& dead_end(uint64_t hash) { return dead_ends_[hash & (dead_ends_.size() - 1)]; }

  const std::vector<Buffer>& buffers_;
  Meter& meter_;
  Skyline skyline_;
  Brancher brancher_;
  std::vector<DeadEnd>
      dead_ends_;  // They outlive restarts; a newer one takes an older one's place.
  std::vector<Node> nodes_;
  std::vector<int> moves_;  // those of all nodes that are still to be tried
};

}  // namespace

Answer search(const std::vector<Buffer>& buffers, int64_t budget, Meter& meter) {
  return Search(buffers, meter).run(budget);
}

}  // namespace plait::arena
