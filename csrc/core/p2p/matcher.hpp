// Point-to-point messages. Nothing here blocks.
//
// Why it cannot deadlock: a link is always drained, whatever is posted. A small message that finds
// no receive is set aside, within the sender's credit; any other is only announced, and its payload
// moves once its receive is posted. So no frame ever waits behind an unmatched one, and a send and
// its receive finish as soon as both ranks make progress.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/engine/request.hpp"
#include "core/transport/router.hpp"

namespace plait {

constexpr int64_t kAnyPeer = -1;

struct Transfer {
  bool sends = false;
  int64_t peer = 0;  // a receive from kAnyPeer learns its source here
  Frame envelope;    // tag, bytes, type and shape
  std::byte* data = nullptr;
  Request* request = nullptr;
  Transfer* next = nullptr;

  bool is_under_way = false;  // only its own bytes stand between it and its end
  bool was_waited_for = false;
  StallTimer stall;
  std::list<Transfer*>::iterator place_in_pending;
};

// A message that does not fit the receive it was matched with.
struct MessageMismatch {
  size_t sender;
  Frame sent, expected;
};

class Matcher final : public Link::Listener {
 public:
  static constexpr size_t kEagerBytes = 64 << 10;
  // Per pair. A receiver repays it in lumps, so a sender starts with one lump more.
  static constexpr size_t kCreditBytes = 4 << 20, kLumpBytes = 1 << 20;
  static constexpr size_t kLeastCostBytes = 64;  // keeping even an empty message takes memory

  // The router may be built after it.
  Matcher(Group& group, Router& router);

  void post(Transfer& transfer);

  const std::list<Transfer*>& pending() const { return pending_; }
  const std::optional<MessageMismatch>& message_mismatch() const { return message_mismatch_; }
  size_t take_finished() { return std::exchange(finished_, 0); }

 private:
  struct Unexpected {
    uint64_t order;
    Frame frame;
    std::vector<std::byte> payload;
  };
  struct Posted {
    uint64_t order;
    Transfer* receive;
  };
  struct Peer {
    size_t credit = kCreditBytes + kLumpBytes, credit_owed = 0;
    std::unordered_map<uint64_t, Transfer*> announced, cleared;  // by the sender's id
    Transfer* receiving = nullptr;
    std::vector<std::byte> unexpected_bytes;
  };
  using Key = std::pair<int64_t, int64_t>;  // tag and peer

  std::span<std::byte> on_header(size_t peer, const Frame& frame) override;
  void on_payload(size_t peer, const Frame& frame) override;
  void on_written(Transfer& transfer) override { finish(transfer); }

  void post_send(Transfer& send);
  bool has_credit(size_t peer, size_t cost);
  void post_receive(Transfer& receive);
  Transfer* take_receive(size_t peer, int64_t tag);
  bool match(Transfer& receive, size_t peer, const Frame& frame);
  void deliver(Transfer& receive, size_t peer, const Frame& frame, const std::byte* payload);
  void repay(size_t peer, const Frame& frame);
  void finish(Transfer& transfer);

  Group& group_;
  Router& router_;
  std::vector<Peer> peers_;
  // A multimap keeps equal keys in the order of their insertion.
  std::multimap<Key, Posted> posted_;
  std::multimap<Key, Unexpected> unexpected_;
  std::list<Transfer*> pending_;
  // Nodes are used again, so that a repeated exchange allocates nothing.
  std::list<Transfer*> spare_places_;
  std::vector<decltype(posted_)::node_type> spare_posted_;
  uint64_t order_ = 0;
  size_t finished_ = 0;
  std::optional<MessageMismatch> message_mismatch_;
};

}  // namespace plait
