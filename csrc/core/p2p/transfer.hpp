// A transfer: one send, receive or probe.
#pragma once

#include <list>
#include <memory>

#include "core/engine/request.hpp"
#include "core/memory/noncontiguous.hpp"
#include "core/transport/link.hpp"

namespace plait {

constexpr int64_t kAnyPeer = -1;

// The memory of a message that is not in one piece.
struct Scattered {
  std::unique_ptr<Noncontiguous> array;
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
  // The receive takes any message, and its owner judges it. One that is too long is `allocated`.
  bool takes_misfits = false;
  bool serves_collective = false;  // so its tag would tell the user nothing
  bool is_synchronous = false;     // the send ends only once its receive is posted
  // The probe moves its message to this context, where only a receive that knows of it looks.
  // The message's tag there is its own plus `envelope.id`.
  uint16_t claims_for = 0;
  // A receive or probe that is matched gets the peer and the envelope of the message.
  int64_t peer = 0;
  Frame envelope;  // context, tag, bytes, dtype and shape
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
