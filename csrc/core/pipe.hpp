// An ordered stream of bytes to and from one peer.
#pragma once

#include <algorithm>
#include <span>

#include "core/group.hpp"
#include "kernels/kernels.hpp"

namespace plait {

using Piece = std::span<const std::byte>;

// Neither call blocks. Each returns how many bytes it took or gave, which may be none.
class Pipe {
 public:
  static constexpr size_t kMaxPieces = 16;

  virtual ~Pipe() = default;
  virtual size_t write(std::span<const Piece> pieces) = 0;
  virtual size_t read(std::span<std::byte> into) = 0;
  virtual bool broken() const { return false; }
};

// Two rings in shared memory, each with one writer and one reader.
class SharedPipe final : public Pipe {
 public:
  SharedPipe(const Group& group, size_t peer)
      : capacity_(group.layout.pipe_bytes),
        out_(group.members[peer].region, *group.members[group.rank].seat),
        in_(group.own(), *group.members[peer].seat),
        peer_bell_(group.members[peer].heap.bell()) {}

  size_t write(std::span<const Piece> pieces) override {
    size_t wanted = 0;
    for (const Piece part : pieces) wanted = std::min(wanted + part.size(), piece());
    if (out_.own - out_.other + wanted > capacity_) {
      out_.other = out_.counters.read.load(std::memory_order_acquire);
    }
    const size_t bytes = std::min<size_t>(wanted, capacity_ - (out_.own - out_.other));
    if (bytes == 0) return 0;
    size_t left = bytes;
    for (Piece part : pieces) {
      part = part.first(std::min(left, part.size()));
      left -= part.size();
      pass(out_, part.size(), [&](std::byte* ring, size_t at, size_t length) {
        copy_bytes(ring, part.data() + at, length);
      });
    }
    out_.counters.written.store(out_.own, std::memory_order_release);
    peer_bell_.ring();
    return bytes;
  }

  size_t read(std::span<std::byte> into) override {
    if (in_.other == in_.own) {
      // The next frame's first lines then travel beside the count, and not after it.
      for (size_t line = 0; line < 2; ++line) {
        __builtin_prefetch(in_.ring + ((in_.own + line * kCacheLine) & (capacity_ - 1)));
      }
      in_.other = in_.counters.written.load(std::memory_order_acquire);
    }
    const size_t bytes = std::min<size_t>({into.size(), in_.other - in_.own, piece()});
    if (bytes == 0) return 0;
    // Both ranks of an exchange hold a message to send and one to receive.
    const Kernel copy = outgrows_caches(4 * into.size()) ? stream_kernel : copy_kernel;
    pass(in_, bytes, [&](const std::byte* ring, size_t at, size_t length) {
      std::byte* to = into.data() + at;
      copy({&ring, 1, &to, 1, length});
    });
    // A blocked writer has filled the ring, so handing back room a piece at a time is enough.
    if (in_.own - handed_back_ >= piece()) {
      in_.counters.read.store(handed_back_ = in_.own, std::memory_order_release);
      peer_bell_.ring();
    }
    return bytes;
  }

 private:
  struct End {
    End(const Region& receiver, size_t sender)
        : counters(receiver.pipe_counters(sender)), ring(receiver.pipe(sender)) {}
    PipeCounters& counters;
    std::byte* ring;
    uint64_t own = 0, other = 0;  // this end's count, and the other's when last seen
  };

  // The reader copies one piece out while the writer copies the next one in.
  size_t piece() const { return capacity_ / 4; }

  void pass(End& end, size_t bytes, auto copy) {
    for (size_t at = 0; at < bytes;) {
      const size_t position = end.own & (capacity_ - 1);
      const size_t length = std::min(bytes - at, capacity_ - position);
      copy(end.ring + position, at, length);
      at += length;
      end.own += length;
    }
  }

  const size_t capacity_;
  End out_, in_;
  uint64_t handed_back_ = 0;
  Bell& peer_bell_;
};

}  // namespace plait
