#include "core/transport/shm_pipe.hpp"

#include <bit>
#include <cstring>

namespace plait {

using enum std::memory_order;

ShmPipe::ShmPipe(const Group& group, size_t peer)
    : capacity_(group.layout.pipe_bytes),
      cell_bytes_(capacity_ / kCellsEach),
      out_(group.members[peer].region, *group.members[group.rank].local_rank),
      in_(group.own(), *group.members[peer].local_rank),
      is_first_(group.rank < peer),
      peer_doorbell_(group.members[peer].heap.doorbell()) {
  for (uint32_t index = 0; index < kCellsEach; ++index) {
    free_cells_.push_back({is_first_ ? index : kCellsEach + index, false});
  }
}

std::byte* ShmPipe::cell(uint32_t index) const {
  const End& home = (index < kCellsEach) == is_first_ ? out_ : in_;
  return home.ring + capacity_ + index % kCellsEach * cell_bytes_;
}

size_t ShmPipe::write(std::span<const Piece> pieces) {
  const auto large = std::ranges::find_if(pieces, [&](Piece part) { return deserves_cell(part); });
  const std::span small(pieces.begin(), large);
  size_t wanted = 0;
  for (const Piece part : small) wanted += part.size();
  size_t bytes = wanted ? write_to_ring(small, wanted) : 0;
  if (bytes == wanted && large != pieces.end()) {
    const size_t in_cell = write_to_cell(*large);
    // While the ring has room, a small send need not wait for its receiver to return a cell.
    const bool takes_ring = !in_cell && large->size() <= cell_bytes_;
    bytes += takes_ring ? write_to_ring({large, 1}, large->size()) : in_cell;
  }
  if (bytes) publish();
  return bytes;
}

// As much of what is wanted as fits. Empty if not even the entry does.
std::optional<size_t> ShmPipe::room_after_entry(size_t wanted) {
  if (out_.own - out_.other + sizeof(Entry) + wanted > capacity_) {
    out_.other = out_.counters.read.load(acquire);
  }
  const size_t room = capacity_ - (out_.own - out_.other);
  if (room < sizeof(Entry)) return std::nullopt;
  return std::min(wanted, room - sizeof(Entry));
}

size_t ShmPipe::write_to_ring(std::span<const Piece> pieces, size_t wanted) {
  const size_t bytes = room_after_entry(std::min(wanted, capacity_ / 4)).value_or(0);
  if (bytes == 0) return 0;
  put(Entry{uint32_t(bytes)});
  for (size_t left = bytes; const Piece part : pieces) {
    const size_t length = std::min(left, part.size());
    put(part.first(length));
    left -= length;
  }
  out_.own = round_up(out_.own, kCacheLine);
  return bytes;
}

size_t ShmPipe::write_to_cell(Piece piece) {
  if (free_cells_.empty()) collect_cells();
  if (free_cells_.empty() || !room_after_entry(0)) return 0;
  const auto [index, was_read_here] = free_cells_.back();
  free_cells_.pop_back();
  // The first cell of a long piece ends at a line of the source. The others are then aligned.
  const size_t misalignment = reinterpret_cast<uintptr_t>(piece.data()) % kCacheLine;
  const size_t bytes = piece.size() <= 2 * cell_bytes_ ? std::min(piece.size(), cell_bytes_)
                                                       : cell_bytes_ - misalignment;
  was_read_here ? copy_bytes(cell(index), piece.data(), bytes)
                : adaptive_copy_.copy(cell(index), piece.data(), bytes);
  put(Entry{uint32_t(bytes), index});
  return bytes;
}

void ShmPipe::put(Entry entry) {
  std::memcpy(out_.ring + (out_.own & (capacity_ - 1)), &entry, sizeof entry);
  out_.own += entry.cell == kInRing ? sizeof entry : kCacheLine;
}

void ShmPipe::put(Piece piece) {
  while (!piece.empty()) {
    const size_t position = out_.own & (capacity_ - 1);
    const size_t length = std::min(piece.size(), capacity_ - position);
    copy_bytes(out_.ring + position, piece.data(), length);
    piece = piece.subspan(length);
    out_.own += length;
  }
}

void ShmPipe::publish() {
  out_.counters.written.store(out_.own, release);
  peer_doorbell_.ring();
}

size_t ShmPipe::read(Destination into) {
  if (!has_entry()) return 0;
  const size_t bytes = std::min(into.bytes.size(), entry_.bytes - read_of_entry_);
  if (entry_.cell == kInRing) {
    get(into.bytes.first(bytes));
  } else {
    copy_bytes(into.bytes.data(), cell(entry_.cell) + read_of_entry_, bytes, into.non_temporal);
  }
  if ((read_of_entry_ += bytes) < entry_.bytes) return bytes;
  if (entry_.cell != kInRing) keep(entry_.cell);
  end_entry();
  return bytes;
}

size_t ShmPipe::trade(Destination into, Piece from) {
  if (std::min(into.bytes.size(), from.size()) < cell_bytes_ || !has_entry()) return 0;
  if (entry_.cell == kInRing || entry_.bytes != cell_bytes_ || read_of_entry_) return 0;
  if (!room_after_entry(0)) return 0;
  std::byte* both = cell(entry_.cell);
  const Copy copies[] = {{into.bytes.data(), both, into.non_temporal}, {both, from.data()}};
  copy_together(copies, 2, entry_.bytes);
  put(entry_);
  publish();
  end_entry();
  return read_of_entry_ = entry_.bytes;
}

// Whether there is one with bytes still to be read. An entry is published with all of its bytes.
bool ShmPipe::has_entry() {
  if (read_of_entry_ < entry_.bytes) return true;
  if (in_.other == in_.own) {
    // The next entry's first lines then travel beside the count, and not after it.
    for (size_t line = 0; line < 2; ++line) {
      __builtin_prefetch(in_.ring + ((in_.own + line * kCacheLine) & (capacity_ - 1)));
    }
    in_.other = in_.counters.written.load(acquire);
    if (in_.other == in_.own) return false;
    // A payload's lines then travel while its header is being matched.
    for (size_t at = in_.own; at < std::min(in_.other, in_.own + kPrefetchBytes);
         at += kCacheLine) {
      __builtin_prefetch(in_.ring + (at & (capacity_ - 1)));
    }
  }
  std::memcpy(&entry_, in_.ring + (in_.own & (capacity_ - 1)), sizeof entry_);
  in_.own += sizeof entry_;
  read_of_entry_ = 0;
  return true;
}

void ShmPipe::get(std::span<std::byte> into) {
  while (!into.empty()) {
    const size_t position = in_.own & (capacity_ - 1);
    const size_t length = std::min(into.size(), capacity_ - position);
    copy_bytes(into.data(), in_.ring + position, length);
    into = into.subspan(length);
    in_.own += length;
  }
}

void ShmPipe::end_entry() {
  in_.own = round_up(in_.own, kCacheLine);
  // A blocked writer has filled the ring, so handing back room a quarter at a time is enough.
  if (in_.own - handed_back_ >= capacity_ / 4) {
    in_.counters.read.store(handed_back_ = in_.own, release);
    peer_doorbell_.ring();
  }
}

void ShmPipe::keep(uint32_t index) {
  collect_cells();
  free_cells_.push_back({index, true});
  uint64_t surplus = 0;
  for (; free_cells_.size() > kCellsEach; free_cells_.pop_front()) {
    surplus |= 1 << free_cells_.front().index;
  }
  if (!surplus) return;
  in_.counters.returned_cells.fetch_or(surplus, release);
  peer_doorbell_.ring();
}

void ShmPipe::collect_cells() {
  Word& returned = out_.counters.returned_cells;
  if (!returned.load(relaxed)) return;
  for (uint64_t cells = returned.exchange(0, acquire); cells; cells &= cells - 1) {
    free_cells_.push_front({uint32_t(std::countr_zero(cells)), false});
  }
}

}  // namespace plait
