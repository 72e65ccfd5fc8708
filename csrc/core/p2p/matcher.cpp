#include "core/p2p/matcher.hpp"

#include <stdexcept>

#include "kernels/kernels.hpp"

namespace plait {
namespace {

size_t credit_cost(const Frame& frame) {
  return std::max<size_t>(frame.bytes, Matcher::kLeastCostBytes);
}

Transfer* take(std::unordered_map<uint64_t, Transfer*>& transfers, uint64_t id) {
  const auto node = transfers.extract(id);
  if (!node) throw std::runtime_error("a peer spoke of a message that does not exist");
  return node.mapped();
}

// The first entry with this key.
auto first_of(auto& entries, const auto& key) {
  const auto found = entries.lower_bound(key);
  return found != entries.end() && found->first == key ? found : entries.end();
}

auto older(auto& entries, auto a, auto b) {
  if (a == entries.end()) return b;
  return b == entries.end() || a->second.order < b->second.order ? a : b;
}

}  // namespace

Matcher::Matcher(Group& group, Router& router)
    : group_(group), router_(router), peers_(group.size()) {}

void Matcher::post(Transfer& transfer) {
  if (spare_places_.empty()) spare_places_.emplace_back();
  pending_.splice(pending_.end(), spare_places_, transfer.place_in_pending = spare_places_.begin());
  pending_.back() = &transfer;
  transfer.sends ? post_send(transfer) : post_receive(transfer);
}

void Matcher::post_send(Transfer& send) {
  const size_t to = send.peer;
  Peer& peer = peers_[to];
  Frame frame = send.envelope;
  frame.kind = FrameKind::eager;
  if (to == group_.rank) {
    if (Transfer* receive = take_receive(to, frame.tag)) {
      deliver(*receive, to, frame, send.data);
    } else {
      unexpected_.emplace(Key(frame.tag, to),
                          Unexpected{++order_, frame, {send.data, send.data + frame.bytes}});
    }
    if (!message_mismatch_) finish(send);
    return;
  }
  // A rank that has left never clears a message that is announced to it, and so the loss is
  // reported.
  const bool listening =
      group_.is_local(to)
          ? group_.status(to).state.load(std::memory_order_relaxed) <= State::closing
          : !router_.to(to).broken();
  if (listening && frame.bytes <= kEagerBytes && has_credit(to, credit_cost(frame))) {
    send.is_under_way = true;
    peer.credit -= credit_cost(frame);
    router_.to(to).send(frame, {send.data, frame.bytes}, &send);
    return;
  }
  frame.kind = FrameKind::ready_to_send;
  frame.id = ++order_;
  peer.announced.emplace(frame.id, &send);
  router_.to(to).send(frame);
}

// A rank that has only been sending has not read its repayments.
inline bool Matcher::has_credit(size_t peer, size_t cost) {
  // A socket that was emptied last time skips one read.
  for (int idle_reads = 0; cost > peers_[peer].credit && idle_reads < 2;) {
    idle_reads += !router_.to(peer).advance(true);
  }
  return cost <= peers_[peer].credit;
}

void Matcher::post_receive(Transfer& receive) {
  const int64_t tag = receive.envelope.tag;
  auto found = first_of(unexpected_, Key(tag, receive.peer));
  if (receive.peer == kAnyPeer) {
    for (size_t peer = 0; peer < peers_.size(); ++peer) {
      found = older(unexpected_, found, first_of(unexpected_, Key(tag, peer)));
    }
  }
  if (found == unexpected_.end()) {
    const Key key(tag, receive.peer);
    const Posted posted{++order_, &receive};
    if (spare_posted_.empty()) return void(posted_.emplace(key, posted));
    auto& node = spare_posted_.back();
    std::tie(node.key(), node.mapped()) = std::tie(key, posted);
    posted_.insert(std::move(node));
    spare_posted_.pop_back();
    return;
  }
  const auto node = unexpected_.extract(found);
  deliver(receive, node.key().second, node.mapped().frame, node.mapped().payload.data());
}

Transfer* Matcher::take_receive(size_t peer, int64_t tag) {
  const auto found =
      older(posted_, first_of(posted_, Key(tag, peer)), first_of(posted_, Key(tag, kAnyPeer)));
  if (found == posted_.end()) return nullptr;
  return spare_posted_.emplace_back(posted_.extract(found)).mapped().receive;
}

bool Matcher::match(Transfer& receive, size_t peer, const Frame& frame) {
  receive.peer = peer;
  receive.is_under_way = true;
  const Frame& expected = receive.envelope;
  if (frame.bytes == expected.bytes && frame.contents.type == expected.contents.type &&
      frame.contents.shape.matches(expected.contents.shape)) {
    return true;
  }
  if (!message_mismatch_) message_mismatch_ = MessageMismatch{peer, frame, expected};
  return false;
}

// Takes an offer, or an eager message that is already in memory.
void Matcher::deliver(Transfer& receive, size_t peer, const Frame& frame,
                      const std::byte* payload) {
  if (!match(receive, peer, frame)) return;
  if (frame.kind == FrameKind::ready_to_send) {
    peers_[peer].cleared.emplace(frame.id, &receive);
    router_.to(peer).send({.kind = FrameKind::clear_to_send, .id = frame.id});
    return;
  }
  copy_bytes(receive.data, payload, frame.bytes);
  repay(peer, frame);
  finish(receive);
}

void Matcher::repay(size_t peer, const Frame& frame) {
  size_t& owed = peers_[peer].credit_owed;
  if (peer == group_.rank || (owed += credit_cost(frame)) < kLumpBytes) return;
  router_.to(peer).send({.kind = FrameKind::credit, .bytes = std::exchange(owed, 0)});
}

std::span<std::byte> Matcher::on_header(size_t from, const Frame& frame) {
  Peer& peer = peers_[from];
  if (frame.kind == FrameKind::data) {
    peer.receiving = take(peer.cleared, frame.id);
    return {peer.receiving->data, peer.receiving->envelope.bytes};
  }
  if (frame.kind != FrameKind::eager) return {};
  if (frame.bytes > kEagerBytes) throw std::runtime_error("a peer sent an oversized frame");
  if (Transfer* receive = take_receive(from, frame.tag); receive && match(*receive, from, frame)) {
    peer.receiving = receive;
    return {receive->data, frame.bytes};
  }
  peer.unexpected_bytes.resize(frame.bytes);
  return peer.unexpected_bytes;
}

void Matcher::on_payload(size_t from, const Frame& frame) {
  Peer& peer = peers_[from];
  if (Transfer* receive = std::exchange(peer.receiving, nullptr)) {
    if (frame.kind == FrameKind::eager) repay(from, frame);
    finish(*receive);
  } else if (frame.kind == FrameKind::credit) {
    peer.credit += frame.bytes;
  } else if (frame.kind == FrameKind::clear_to_send) {
    Transfer& send = *take(peer.announced, frame.id);
    send.is_under_way = true;
    router_.to(from).send({.kind = FrameKind::data, .id = frame.id, .bytes = send.envelope.bytes},
                          {send.data, send.envelope.bytes}, &send);
  } else if (Transfer* posted = message_mismatch_ ? nullptr : take_receive(from, frame.tag)) {
    deliver(*posted, from, frame, peer.unexpected_bytes.data());
  } else {
    unexpected_.emplace(Key(frame.tag, from),
                        Unexpected{++order_, frame, std::exchange(peer.unexpected_bytes, {})});
  }
}

void Matcher::finish(Transfer& transfer) {
  spare_places_.splice(spare_places_.begin(), pending_, transfer.place_in_pending);
  ++finished_;
  transfer.request->finish_part();
}

}  // namespace plait
