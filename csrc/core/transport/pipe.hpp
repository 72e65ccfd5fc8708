// An ordered stream of bytes to and from one peer.
#pragma once

#include <cstddef>
#include <span>

namespace plait {

using Piece = std::span<const std::byte>;

// Where bytes are to go.
struct Destination {
  std::span<std::byte> bytes;
  bool non_temporal = false;  // they would leave the caches before their next use
};

// No call blocks. Each returns how many bytes it took or gave, which may be none.
class Pipe {
 public:
  static constexpr size_t kMaxPieces = 16;

  virtual ~Pipe() = default;
  virtual size_t write(std::span<const Piece> pieces) = 0;
  virtual size_t read(Destination into) = 0;
  // Reads and writes equally many bytes, if that is quicker than one after the other.
  virtual size_t trade(Destination, Piece) { return 0; }
  // Whether each write has a cost that is worth sharing among frames.
  virtual bool prefers_batches() const { return false; }
  virtual bool broken() const { return false; }
  // Of those that it has taken, how many have yet to reach the other end.
  virtual size_t unacknowledged_bytes() const { return 0; }
};

}  // namespace plait
