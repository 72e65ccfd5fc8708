// Frames over a pipe: a header, then its payload straight from and to where it belongs.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "core/memory/heap.hpp"
#include "core/memory/segment.hpp"
#include "core/shape.hpp"
#include "core/transport/pipe.hpp"

namespace plait {

enum class FrameKind : uint16_t {
  eager,          // a small message, whole
  ready_to_send,  // a large one, announced
  clear_to_send,  // its receive is posted
  data,           // its payload
  credit,         // `bytes` of eager messages have been received
  write,          // of a collective, at offset `id` of the staging area
  signal,         // of a collective, to flag `id`
  heartbeat,
};

// What a message holds.
struct Contents {
  TypeLabel type;
  Shape shape;
};

struct Frame {
  FrameKind kind{};
  uint16_t context = 0;  // a receive takes only messages of its own, whatever its wildcards
  uint32_t item_bytes = 0;
  int64_t tag = 0;
  uint64_t id = 0;
  uint64_t bytes = 0;
  union {
    Contents contents{};
    Signal signal;
    Heartbeat heartbeat;
  };

  bool is_of_collective() const { return kind == FrameKind::write || kind == FrameKind::signal; }
};

struct Transfer;

// What a link has carried since it was last looked at, heartbeats aside.
struct Traffic {
  bool any = false, of_collective = false;
  // It has a backlog that is moving, and what is awaited may be behind that.
  bool is_congested = false;
};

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

  Traffic look();
  // Whether a reset could still destroy something other than a heartbeat.
  bool awaits_acknowledgement() const { return acknowledged_bytes() < sent_until_; }

  bool broken() const { return pipe_->broken(); }
  bool has_output() const { return !outgoing_.empty(); }
  bool holds_heartbeat() const { return holds_heartbeat_; }
  bool holds_collective() const { return collective_frames_ > 0; }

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
  uint64_t acknowledged_bytes() const;

  size_t peer_;
  std::unique_ptr<Pipe> pipe_;
  Listener& listener_;
  std::deque<Outgoing> outgoing_;
  size_t collective_frames_ = 0;
  bool holds_heartbeat_ = false;
  Frame incoming_;
  size_t header_read_ = 0;
  Destination unread_payload_;

  uint64_t bytes_written_ = 0, bytes_read_ = 0, frames_read_ = 0;
  // The values of `bytes_written_` after the last bytes of any frame but a heartbeat, and of a
  // collective's.
  uint64_t sent_until_ = 0, collective_sent_until_ = 0;
  mutable uint64_t acknowledged_ = 0;
  uint64_t acknowledged_at_look_ = 0;
  Traffic read_since_look_;

  struct Sample {
    Clock::time_point at;
    uint64_t sent_until = 0, bytes_read = 0, frames_read = 0;
    bool is_inside_frame = false, has_moved_since = false;
  } sample_;
  Clock::time_point congested_until_;
};

}  // namespace plait
