// A transfer: one send, receive or probe.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "core/engine/request.hpp"
#include "core/memory/strided.hpp"
#include "core/transport/link.hpp"

namespace plait {

constexpr int64_t kAnyPeer = -1;

// The memory of a message that is not in one piece.
struct Scattered {
  std::optional<Strided> array;
  std::vector<Piece> pieces;  // else these, one after the other; only for a send
  std::vector<std::byte> bounce;
};

struct Transfer {
  enum class Kind : uint8_t { send, receive, probe };
  // Which messages fit a receive, if their dtype is right.
  enum class Size : uint8_t { exact, up_to, any };

  bool sends() const { return kind == Kind::send; }

  Kind kind = Kind::send;
  Size size = Size::exact;
  bool takes_any_tag = false;
  // A receive or probe that is matched gets the peer and the envelope of the message.
  int64_t peer = 0;
  Frame envelope;  // tag, bytes, dtype and shape
  std::byte* data = nullptr;
  std::unique_ptr<Scattered> scattered;    // in place of `data`
  std::shared_ptr<std::byte[]> allocated;  // by the matcher, for a receive of any size
  Request* request = nullptr;
  Transfer* next = nullptr;

  // The matcher's.
  bool is_under_way = false;  // only its own bytes stand between it and its end
  size_t moved_bytes = 0, segment_bytes = 0;
  uint32_t waits_seen = 0;
  StallTimer stall;
  std::list<Transfer*>::iterator place_in_pending;
};

}  // namespace plait
