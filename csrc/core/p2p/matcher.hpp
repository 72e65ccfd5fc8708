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

#include "core/p2p/transfer.hpp"
#include "core/transport/router.hpp"

namespace plait {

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
  // Withdraws a receive or probe, unless it has been matched.
  bool cancel(Transfer& transfer);

  const std::list<Transfer*>& pending() const { return pending_; }
  const std::optional<MessageMismatch>& message_mismatch() const { return message_mismatch_; }
  size_t pending_sends() const { return pending_sends_; }
  size_t take_finished() { return std::exchange(finished_, 0); }
  // Requests that have finished, and whose owners want to hear of it.
  std::vector<const Request*> announced;

 private:
  struct Key {
    auto operator<=>(const Key&) const = default;

    int64_t tag, peer;
    uint16_t context;
    bool is_any_tag = false;
  };
  struct Unexpected {
    size_t peer;
    Frame frame;
    std::vector<std::byte> payload;
    Transfer* own_send;  // a synchronous one from this rank, which ends when it is received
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

  std::span<std::byte> on_header(size_t peer, const Frame& frame) override;
  void on_payload(size_t peer, const Frame& frame) override;
  void on_written(Transfer& send) override;

  static Key key_of(const Transfer& receive);
  static Key key_of(const Unexpected& message);
  void post_send(Transfer& send);
  void send_to_self(Transfer& send, const Frame& frame);
  bool has_credit(size_t peer, size_t cost);
  void queue_segment(Transfer& send);
  void post_receive(Transfer& receive);
  std::list<Unexpected>::iterator find_unexpected(const Transfer& receive);
  void keep_unexpected(size_t peer, const Frame& frame, std::vector<std::byte>& payload,
                       Transfer* own_send = nullptr);
  void answer(Transfer& probe, std::list<Unexpected>::iterator message);
  Transfer* take_receive(size_t peer, const Frame& frame);
  bool match(Transfer& receive, size_t peer, const Frame& frame);
  void deliver(Transfer& receive, size_t peer, const Frame& frame, const std::byte* payload);
  void repay(size_t peer, const Frame& frame);
  void finish(Transfer& transfer);

  Group& group_;
  Router& router_;
  std::vector<Peer> peers_;
  // A multimap keeps equal keys in the order of their insertion.
  std::multimap<Key, Posted> posted_;
  size_t posted_wildcards_ = 0;
  std::vector<Transfer*> probes_;
  std::list<Unexpected> unexpected_;  // in the order of arrival
  std::multimap<Key, std::list<Unexpected>::iterator> unexpected_by_key_;
  std::list<Transfer*> pending_;
  // Nodes are used again, so that a repeated exchange allocates nothing.
  std::list<Transfer*> spare_places_;
  std::list<Unexpected> spare_unexpected_;
  std::vector<decltype(posted_)::node_type> spare_posted_;
  std::vector<decltype(unexpected_by_key_)::node_type> spare_keys_;
  uint64_t order_ = 0;
  size_t finished_ = 0, pending_sends_ = 0;
  std::optional<MessageMismatch> message_mismatch_;
};

}  // namespace plait
