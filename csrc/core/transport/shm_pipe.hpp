// A pipe in shared memory.
//
// Each way there is a ring, with one writer and one reader, of entries. An entry starts a cache
// line, and its bytes follow it or, if they are many, lie in a cell. The pair's cells belong to
// neither end: a reader keeps those that it has emptied, and writes to them next, since its core
// now holds their lines.
//
// Why a writer is never left without a cell: neither end keeps more than half of them. The others
// are on their way, and so come to the writer when it reads them, or when its peer has.
#pragma once

#include <deque>

#include "core/memory/adaptive_copy.hpp"
#include "core/memory/group.hpp"
#include "core/transport/pipe.hpp"

namespace plait {

class ShmPipe final : public Pipe {
 public:
  ShmPipe(const Group& group, size_t peer);

  size_t write(std::span<const Piece> pieces) override;
  size_t read(Destination into) override;
  size_t trade(Destination into, Piece from) override;

 private:
  static constexpr uint32_t kCellsEach = 4, kInRing = ~0u;
  static constexpr size_t kPrefetchBytes = 2 << 10;

  struct Entry {
    uint32_t bytes = 0, cell = kInRing;
  };
  struct Cell {
    uint32_t index;
    bool was_read_here;
  };
  struct End {
    End(const Region& receiver, size_t sender)
        : counters(receiver.pipe_counters(sender)), ring(receiver.pipe(sender)) {}
    PipeCounters& counters;
    std::byte* ring;
    uint64_t own = 0, other = 0;  // this end's count, and the other's when last seen
  };

  bool deserves_cell(Piece piece) const {
    return piece.size() >= std::min(cell_bytes_ / 2, AdaptiveCopy::kLeastBytes);
  }
  std::byte* cell(uint32_t index) const;
  std::optional<size_t> room_after_entry(size_t wanted);
  void put(Piece piece);
  void put(Entry entry);
  size_t write_to_ring(std::span<const Piece> pieces, size_t wanted);
  size_t write_to_cell(Piece piece);
  void publish();
  bool has_entry();
  void get(std::span<std::byte> into);
  void end_entry();
  void keep(uint32_t index);
  void collect_cells();

  const size_t capacity_, cell_bytes_;
  End out_, in_;
  const bool is_first_;  // of the pair: its half of the cells has the low numbers
  Doorbell& peer_doorbell_;

  std::deque<Cell> free_cells_;  // the warmest last
  AdaptiveCopy adaptive_copy_;
  Entry entry_;  // the one being read
  size_t read_of_entry_ = 0;
  uint64_t handed_back_ = 0;
};

}  // namespace plait
