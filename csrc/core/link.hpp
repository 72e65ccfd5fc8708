// Frames over a pipe: a header, then its payload straight from and to where it belongs.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "core/pipe.hpp"
#include "core/segment.hpp"

namespace plait {

enum class FrameKind : uint32_t {
  eager,   // a small message, whole
  offer,   // a large one, announced
  accept,  // its receive is posted
  data,    // its payload
  credit,  // `bytes` of eager messages have been received
  write,   // of a collective, at offset `id` of the staging area
  signal,  // of a collective, to flag `id`
};

using TypeLabel = std::array<char, 40>;

struct Frame {
  FrameKind kind{};
  uint32_t item_bytes = 0;
  int64_t tag = 0;
  uint64_t id = 0;
  uint64_t bytes = 0;
  union {
    TypeLabel type{};
    Signal signal;
  };
};

struct Transfer;

class Link {
 public:
  class Listener {
   public:
    // Returns where the payload goes.
    virtual std::span<std::byte> on_header(size_t peer, const Frame& frame) = 0;
    virtual void on_payload(size_t peer, const Frame& frame) = 0;
    virtual void on_written(Transfer& transfer) = 0;

   protected:
    ~Listener() = default;
  };

  Link(size_t peer, std::unique_ptr<Pipe> pipe, Listener& listener)
      : peer_(peer), pipe_(std::move(pipe)), listener_(listener) {}

  // The payload must stay until `on_written(*owner)`.
  void queue(const Frame& frame, Piece payload = {}, Transfer* owner = nullptr);

  // The same, but it goes at once if it can, and so may be written before this returns.
  void send(const Frame& frame, Piece payload = {}, Transfer* owner = nullptr);

  // Sends a collective's frames, and keeps a copy of whatever the pipe has no room for. The plan
  // was proved with sources read at once, and this makes it so.
  void commit();

  // Does a bounded amount of work, and returns whether it did any.
  bool advance(bool may_read);

  bool take_moved() { return std::exchange(moved_, false); }
  bool broken() const { return pipe_->broken(); }
  bool has_output() const { return !outgoing_.empty(); }
  bool holds_collective() const { return collective_frames_ > 0; }
  bool sent_messages() const { return sent_messages_; }

 private:
  struct Outgoing {
    Frame frame;
    Piece payload;
    Transfer* owner;
    size_t header_written = 0;
    std::vector<std::byte> copy;
  };

  bool flush();
  bool drain();
  size_t read_payload();
  void mark_written(size_t bytes);

  size_t peer_;
  std::unique_ptr<Pipe> pipe_;
  Listener& listener_;
  std::deque<Outgoing> outgoing_;
  size_t collective_frames_ = 0;
  bool sent_messages_ = false, moved_ = false;
  Frame incoming_;
  size_t header_read_ = 0;
  Room unread_payload_;
};

}  // namespace plait
