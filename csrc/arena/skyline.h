// A placement that grows from the bottom up, and can be undone. Each section has a floor, under
// which everything is decided.
#pragma once

#include <optional>

#include "problem.h"

namespace plait::arena {

// Twice the floor, plus one if the floor is closed: no buffer may start exactly there.
using Level = int64_t;
inline constexpr Level kEndless = INT64_MAX;
inline Level open_at(int64_t floor) { return 2 * floor; }
inline Level closed(Level level) { return level | 1; }
inline int64_t floor_of(Level level) { return level >> 1; }
inline bool is_closed(Level level) { return level & 1; }

struct Section {
  Level level = 0;
  int64_t latest_start = 0;  // the capacity less the sizes of the unplaced buffers
  uint64_t unplaced_hash = 0;
  int unplaced = 0;
  int continuing = 0;    // unplaced buffers that are in the next section too
  int witness = -1;      // an unplaced buffer that could still start by `latest_start`
  bool is_solid = true;  // The floor is the top of a buffer, or the ground.

  void count(int number, const Buffer& buffer, int sign) {
    latest_start -= sign * buffer.size;
    unplaced_hash ^= scrambled(number);
    unplaced += sign;
  }
};

// Sections whose state alone rules out every solution.
using Conflict = std::optional<Span>;

class Skyline {
 public:
  // The buffers are sorted by their first section.
  Skyline(const std::vector<Buffer>& buffers, Meter& meter);

  int size() const { return sections_.size(); }
  const Section& operator[](int section) const { return sections_[section]; }
  const std::vector<int64_t>& offsets() const { return offsets_; }
  bool is_placed(int buffer) const { return offsets_[buffer] >= 0; }
  int first_buffer_from(int section) const { return first_buffer_from_[section]; }
  uint64_t hash(Span span) const;

  bool is_overfull() const;
  // Its sections must have one floor.
  Conflict place(int buffer);
  // Gives up the space under `level`.
  Conflict raise(Span span, Level level);

  size_t mark() const { return trail_.size(); }
  void undo(size_t mark);

 private:
  struct Change {
    int section, placed;
    Section before;
  };

  Section& edit(int section, int placed = -1);
  Conflict renew_witnesses(Span raised, Level level);
  Conflict find_witness(int section);

  const std::vector<Buffer>& buffers_;
  Meter& meter_;
  std::vector<Section> sections_;
  std::vector<int64_t> offsets_;
  std::vector<int> first_buffer_from_;
  std::vector<Change> trail_;
};

}  // namespace plait::arena
