// Bytes that are added at one end and taken at the other, in one piece of memory.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/transport/pipe.hpp"

namespace plait {

class ByteQueue {
 public:
  bool empty() const { return begin_ == end_; }
  Piece contents() const { return Piece(memory_).subspan(begin_, end_ - begin_); }

  // Room at the end, of which `extend` then adds the part that was filled.
  std::span<std::byte> room(size_t bytes) {
    if (memory_.size() < end_ + bytes) memory_.resize(end_ + bytes);
    return std::span(memory_).subspan(end_, bytes);
  }
  void extend(size_t bytes) { end_ += bytes; }

  void append(Piece piece) {
    if (!piece.empty()) std::memcpy(room(piece.size()).data(), piece.data(), piece.size());
    extend(piece.size());
  }

  // Memory is reused only once all has been taken.
  void drop(size_t bytes) {
    if ((begin_ += bytes) == end_) begin_ = end_ = 0;
  }

  size_t take(std::span<std::byte> into) {
    const size_t bytes = std::min(into.size(), end_ - begin_);
    if (bytes) std::memcpy(into.data(), contents().data(), bytes);
    drop(bytes);
    return bytes;
  }

 private:
  std::vector<std::byte> memory_;
  size_t begin_ = 0, end_ = 0;
};

}  // namespace plait
