// Frames over a pipe: a header, then its payload straight from and to where it belongs.
#pragma once

#include <array>
#include <deque>
#include <memory>

#include "core/pipe.hpp"

namespace plait {

enum class FrameKind : uint32_t {
  eager,   // a small message, whole
  offer,   // a large one, announced
  accept,  // its receive is posted
  data,    // its payload
  credit,  // `bytes` of eager messages have been received
};

using TypeLabel = std::array<char, 32>;

struct Frame {
  FrameKind kind{};
  uint32_t item_bytes = 0;
  int64_t tag = 0;
  uint64_t id = 0;
  uint64_t bytes = 0;
  TypeLabel type{};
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
  void queue(const Frame& frame, std::span<const std::byte> payload = {},
             Transfer* owner = nullptr) {
    outgoing_.push_back({frame, payload, owner});
  }

  // Each does a bounded amount of work, and returns whether it did any.
  bool flush();
  bool drain();

 private:
  struct Outgoing {
    Frame frame;
    std::span<const std::byte> payload;
    Transfer* owner;
    size_t header_written = 0;
  };

  size_t peer_;
  std::unique_ptr<Pipe> pipe_;
  Listener& listener_;
  std::deque<Outgoing> outgoing_;
  Frame incoming_;
  size_t header_read_ = 0;
  std::span<std::byte> unread_payload_;
};

}  // namespace plait
