#include "core/p2p/matcher.hpp"

#include <stdexcept>

#include "kernels/kernels.hpp"

namespace plait {
namespace {

// A large message that is strided at either end travels in segments, each through a bounce buffer.
constexpr size_t kSegmentBytes = 128 << 10;
constexpr size_t kMostSpareNodes = 16;

size_t credit_cost(const Frame& frame) {
  return std::max<size_t>(frame.bytes, Matcher::kLeastCostBytes);
}

auto find_id(std::unordered_map<uint64_t, Transfer*>& transfers, uint64_t id) {
  const auto found = transfers.find(id);
  if (found == transfers.end())
    throw std::runtime_error("a peer spoke of a message that does not exist");
  return found;
}

// The first entry with this key.
auto first_of(auto& entries, const auto& key) {
  const auto found = entries.lower_bound(key);
  return found != entries.end() && found->first == key ? found : entries.end();
}

void insert(auto& entries, auto& spare_nodes, const auto& key, const auto& value) {
  if (spare_nodes.empty()) return void(entries.emplace(key, value));
  auto& node = spare_nodes.back();
  node.key() = key, node.mapped() = value;
  entries.insert(std::move(node));
  spare_nodes.pop_back();
}

void erase(auto& entries, auto& spare_nodes, auto entry) {
  auto node = entries.extract(entry);
  if (spare_nodes.size() < kMostSpareNodes) spare_nodes.push_back(std::move(node));
}

bool is_wildcard(const Transfer& receive) {
  return receive.takes_any_tag || receive.peer == kAnyPeer;
}

bool takes(const Transfer& receive, size_t peer, const Frame& frame) {
  return receive.envelope.context == frame.context &&
         (receive.peer == kAnyPeer || size_t(receive.peer) == peer) &&
         (receive.takes_any_tag || receive.envelope.tag == frame.tag);
}

// Up to `most` of the bytes that a send has yet to move.
Piece next_piece(Transfer& send, size_t most) {
  size_t offset = send.moved_bytes;
  const size_t bytes = std::min(most, send.envelope.bytes - offset);
  if (!send.scattered) return {send.data + offset, bytes};
  auto& [array, pieces, bounce] = *send.scattered;
  for (const Piece piece : pieces) {
    if (offset < piece.size()) return piece.subspan(offset, std::min(bytes, piece.size() - offset));
    offset -= piece.size();
  }
  bounce.resize(std::min(bytes, kSegmentBytes));
  array->gather(offset, bounce.size(), bounce.data());
  return bounce;
}

// Where a receive's next bytes are to go. `landed` follows once they are there.
std::span<std::byte> room_for(Transfer& receive, size_t bytes) {
  if (bytes > receive.envelope.bytes - receive.moved_bytes) {
    throw std::runtime_error("a peer sent an oversized frame");
  }
  if (!receive.scattered) return {receive.data + receive.moved_bytes, bytes};
  receive.scattered->bounce.resize(bytes);
  return receive.scattered->bounce;
}

// Returns whether the message is complete.
bool landed(Transfer& receive, size_t bytes) {
  if (const auto& scattered = receive.scattered) {
    scattered->array->scatter(receive.moved_bytes, bytes, scattered->bounce.data());
  }
  return (receive.moved_bytes += bytes) == receive.envelope.bytes;
}

}  // namespace

Matcher::Matcher(Group& group, Router& router)
    : group_(group), router_(router), peers_(group.size()) {}

void Matcher::post(Transfer& transfer) {
  if (spare_places_.empty()) spare_places_.emplace_back();
  pending_.splice(pending_.end(), spare_places_, transfer.place_in_pending = spare_places_.begin());
  pending_.back() = &transfer;
  pending_sends_ += transfer.sends();
  transfer.sends() ? post_send(transfer) : post_receive(transfer);
}

void Matcher::post_send(Transfer& send) {
  const size_t to = send.peer;
  Peer& peer = peers_[to];
  Frame frame = send.envelope;
  frame.kind = FrameKind::eager;
  if (to == group_.rank) return send_to_self(send, frame);
  // A rank that has left never clears a message that is announced to it, and so the loss is
  // reported.
  const bool listening =
      group_.is_local(to)
          ? group_.status(to).state.load(std::memory_order_relaxed) <= State::closing
          : !router_.to(to).broken();
  const bool is_small = frame.bytes <= kEagerBytes && !(send.scattered && !send.scattered->array);
  if (listening && is_small && !send.is_synchronous && has_credit(to, credit_cost(frame))) {
    send.is_under_way = true;
    peer.credit -= credit_cost(frame);
    const Piece payload = next_piece(send, kEagerBytes);
    send.moved_bytes = frame.bytes;
    return router_.to(to).send(frame, payload, &send);
  }
  frame.kind = FrameKind::ready_to_send;
  frame.id = send.envelope.id = ++order_;
  peer.announced.emplace(frame.id, &send);
  router_.to(to).send(frame);
}

void Matcher::send_to_self(Transfer& send, const Frame& frame) {
  Transfer* const receive = take_receive(group_.rank, frame);
  if (receive && !send.scattered) {
    deliver(*receive, group_.rank, frame, send.data);
  } else {
    std::vector<std::byte> payload;
    payload.reserve(frame.bytes);
    for (; send.moved_bytes < frame.bytes; send.moved_bytes = payload.size()) {
      const Piece piece = next_piece(send, frame.bytes);
      payload.insert(payload.end(), piece.begin(), piece.end());
    }
    if (!receive && send.is_synchronous) return keep_unexpected(group_.rank, frame, payload, &send);
    receive ? deliver(*receive, group_.rank, frame, payload.data())
            : keep_unexpected(group_.rank, frame, payload);
  }
  if (!message_mismatch_) finish(send);
}

// A rank that has only been sending has not read its repayments.
inline bool Matcher::has_credit(size_t peer, size_t cost) {
  // A socket that was emptied last time skips one read.
  for (int idle_reads = 0; cost > peers_[peer].credit && idle_reads < 2;) {
    idle_reads += !router_.to(peer).advance(true);
  }
  return cost <= peers_[peer].credit;
}

void Matcher::queue_segment(Transfer& send) {
  const Piece piece = next_piece(send, send.segment_bytes);
  send.moved_bytes += piece.size();
  router_.to(send.peer).queue(
      {.kind = FrameKind::data, .id = send.envelope.id, .bytes = piece.size()}, piece, &send);
}

void Matcher::on_written(Transfer& send) {
  send.moved_bytes < send.envelope.bytes ? queue_segment(send) : finish(send);
}

Matcher::Key Matcher::key_of(const Transfer& receive) {
  return {receive.takes_any_tag ? 0 : receive.envelope.tag, receive.peer, receive.envelope.context,
          receive.takes_any_tag};
}

Matcher::Key Matcher::key_of(const Unexpected& message) {
  return {message.frame.tag, int64_t(message.peer), message.frame.context};
}

void Matcher::post_receive(Transfer& receive) {
  const auto found = find_unexpected(receive);
  if (receive.kind == Transfer::Kind::probe) {
    return found == unexpected_.end() ? probes_.push_back(&receive) : answer(receive, found);
  }
  if (found == unexpected_.end()) {
    posted_wildcards_ += is_wildcard(receive);
    return insert(posted_, spare_posted_, key_of(receive), Posted{++order_, &receive});
  }
  // No earlier message has its key, or that would have been found.
  erase(unexpected_by_key_, spare_keys_, first_of(unexpected_by_key_, key_of(*found)));
  spare_unexpected_.splice(spare_unexpected_.begin(), unexpected_, found);
  deliver(receive, found->peer, found->frame, found->payload.data());
  if (found->own_send) finish(*found->own_send);
  if (found->payload.capacity() > kEagerBytes || spare_unexpected_.size() > kMostSpareNodes) {
    spare_unexpected_.erase(found);
  }
}

std::list<Matcher::Unexpected>::iterator Matcher::find_unexpected(const Transfer& receive) {
  if (unexpected_.empty() || is_wildcard(receive)) {
    return std::ranges::find_if(unexpected_, [&](const Unexpected& message) {
      return takes(receive, message.peer, message.frame);
    });
  }
  const auto found = first_of(unexpected_by_key_, key_of(receive));
  return found == unexpected_by_key_.end() ? unexpected_.end() : found->second;
}

// Takes the payload, and leaves other memory in its place.
void Matcher::keep_unexpected(size_t peer, const Frame& frame, std::vector<std::byte>& payload,
                              Transfer* own_send) {
  if (spare_unexpected_.empty()) spare_unexpected_.emplace_back();
  const auto kept = spare_unexpected_.begin();
  unexpected_.splice(unexpected_.end(), spare_unexpected_, kept);
  kept->peer = peer, kept->frame = frame, kept->own_send = own_send;
  kept->payload.swap(payload);
  insert(unexpected_by_key_, spare_keys_, key_of(*kept), kept);
  std::erase_if(probes_, [&](Transfer* probe) {
    if (!takes(*probe, peer, kept->frame)) return false;
    answer(*probe, kept);
    return true;
  });
}

void Matcher::answer(Transfer& probe, std::list<Unexpected>::iterator message) {
  if (probe.claims_for) {
    // No earlier message has its key, or the probe would have taken that.
    erase(unexpected_by_key_, spare_keys_, first_of(unexpected_by_key_, key_of(*message)));
    message->frame.context = probe.claims_for, message->frame.tag += probe.envelope.id;
    insert(unexpected_by_key_, spare_keys_, key_of(*message), message);
  }
  probe.peer = message->peer, probe.envelope = message->frame;
  finish(probe);
}

Transfer* Matcher::take_receive(size_t from, const Frame& frame) {
  const int64_t peer = from, tag = frame.tag;
  const uint16_t context = frame.context;
  auto oldest = first_of(posted_, Key{tag, peer, context});
  if (posted_wildcards_) {
    for (const Key key : {Key{tag, kAnyPeer, context}, Key{0, peer, context, true},
                          Key{0, kAnyPeer, context, true}}) {
      const auto other = first_of(posted_, key);
      if (other == posted_.end()) continue;
      if (oldest == posted_.end() || other->second.order < oldest->second.order) oldest = other;
    }
  }
  if (oldest == posted_.end()) return nullptr;
  Transfer* const receive = oldest->second.receive;
  posted_wildcards_ -= is_wildcard(*receive);
  erase(posted_, spare_posted_, oldest);
  return receive;
}

bool Matcher::cancel(Transfer& receive) {
  if (receive.sends() || receive.is_under_way || receive.request->done()) return false;
  if (!std::erase(probes_, &receive)) {
    auto entry = first_of(posted_, key_of(receive));
    while (entry->second.receive != &receive) ++entry;
    posted_wildcards_ -= is_wildcard(receive);
    erase(posted_, spare_posted_, entry);
  }
  finish(receive);
  return true;
}

bool Matcher::match(Transfer& receive, size_t peer, const Frame& frame) {
  receive.peer = peer;
  receive.is_under_way = true;
  const Frame& expected = receive.envelope;
  const bool fits =
      receive.size == Transfer::Size::exact
          ? frame.bytes == expected.bytes && frame.contents.shape.matches(expected.contents.shape)
          : frame.bytes <= expected.bytes || receive.size == Transfer::Size::any;
  if (!receive.takes_misfits && (!fits || frame.contents.type != expected.contents.type)) {
    if (!message_mismatch_) message_mismatch_ = MessageMismatch{peer, frame, expected};
    return false;
  }
  receive.envelope = frame;
  if (!fits || receive.size == Transfer::Size::any) {
    receive.scattered.reset();
    receive.allocated.reset(new std::byte[frame.bytes]);
    receive.data = receive.allocated.get();
  }
  return true;
}

// Takes an announced message, or an eager one that is already in memory.
void Matcher::deliver(Transfer& receive, size_t peer, const Frame& frame,
                      const std::byte* payload) {
  if (!match(receive, peer, frame)) return;
  if (frame.kind == FrameKind::ready_to_send) {
    peers_[peer].cleared.emplace(frame.id, &receive);
    const size_t segment_bytes = receive.scattered ? kSegmentBytes : frame.bytes;
    return router_.to(peer).send(
        {.kind = FrameKind::clear_to_send, .id = frame.id, .bytes = segment_bytes});
  }
  receive.scattered ? receive.scattered->array->scatter(0, frame.bytes, payload)
                    : copy_bytes(receive.data, payload, frame.bytes);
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
    peer.receiving = find_id(peer.cleared, frame.id)->second;
    return room_for(*peer.receiving, frame.bytes);
  }
  if (frame.kind != FrameKind::eager) return {};
  if (frame.bytes > kEagerBytes) throw std::runtime_error("a peer sent an oversized frame");
  if (Transfer* receive = take_receive(from, frame); receive && match(*receive, from, frame)) {
    peer.receiving = receive;
    return room_for(*receive, frame.bytes);
  }
  peer.unexpected_bytes.resize(frame.bytes);
  return peer.unexpected_bytes;
}

void Matcher::on_payload(size_t from, const Frame& frame) {
  Peer& peer = peers_[from];
  if (Transfer* receive = std::exchange(peer.receiving, nullptr)) {
    if (!landed(*receive, frame.bytes)) return;
    frame.kind == FrameKind::eager ? repay(from, frame) : void(peer.cleared.erase(frame.id));
    finish(*receive);
  } else if (frame.kind == FrameKind::credit) {
    peer.credit += frame.bytes;
  } else if (frame.kind == FrameKind::clear_to_send) {
    Transfer& send = *peer.announced.extract(find_id(peer.announced, frame.id)).mapped();
    send.is_under_way = true;
    send.segment_bytes = std::max<size_t>(frame.bytes, 1);
    queue_segment(send);
  } else if (Transfer* posted = message_mismatch_ ? nullptr : take_receive(from, frame)) {
    deliver(*posted, from, frame, peer.unexpected_bytes.data());
  } else {
    keep_unexpected(from, frame, peer.unexpected_bytes);
  }
}

void Matcher::finish(Transfer& transfer) {
  spare_places_.splice(spare_places_.begin(), pending_, transfer.place_in_pending);
  ++finished_;
  pending_sends_ -= transfer.sends();
  if (Request* const request = transfer.request; request->finish_part())
    announced.push_back(request);
}

}  // namespace plait
