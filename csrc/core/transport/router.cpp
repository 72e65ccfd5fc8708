#include "core/transport/router.hpp"

#include <stdexcept>
#include <string>

#include "core/transport/shm_pipe.hpp"

namespace plait {
namespace {

// With so few sockets, trying each is cheaper than asking which are ready.
constexpr size_t kUnpolledSockets = 2;
// With less unread than this a socket has room, and so its sender is not blocked.
constexpr size_t kBacklogBytes = 16 << 10;

[[noreturn]] void reject(size_t peer, const char* what) {
  throw std::runtime_error("rank " + std::to_string(peer) + " sent " + what);
}

}  // namespace

Router::Router(Group& group) : group_(group), links_(group.size()), far_(group.size()) {
  for (size_t peer = 0; peer < group.size(); ++peer) {
    if (peer == group.rank) continue;
    std::unique_ptr<Pipe> pipe;
    if (group.is_local(peer)) {
      local_peers_.push_back(peer);
      pipe = std::make_unique<ShmPipe>(group, peer);
    } else {
      far_peers_.push_back(peer);
      pipe.reset(far_[peer].pipe = new TcpPipe);
    }
    links_[peer].emplace(peer, std::move(pipe), static_cast<Link::Listener&>(*this));
  }
  if (!far_peers_.empty()) watch_.emplace(group.members[group.rank].heap.doorbell());
}

void Router::attach(size_t peer, Descriptor socket) {
  Far& far = far_.at(peer);
  if (!far.pipe || far.pipe->fd() >= 0) throw std::invalid_argument("no link awaits this socket");
  watch_->add(socket.get(), peer);
  far.pipe->attach(std::move(socket));
  far.watched = true;
  attached_.push_back(peer);
}

bool Router::advance_local() {
  bool moved = false;
  for (const size_t peer : local_peers_) moved |= to(peer).advance(true);
  return moved;
}

bool Router::advance_remote() {
  const bool polled = attached_.size() > kUnpolledSockets;
  if (polled) {
    for (const size_t peer : watch_->ready_peers()) far_[peer].ready = true;
  }
  bool moved = false;
  for (const size_t peer : attached_) {
    Far& far = far_[peer];
    moved |=
        to(peer).advance(std::exchange(far.ready, false) || !polled || far.pipe->has_buffered());
    if (far.pipe->ended() && std::exchange(far.watched, false)) watch_->remove(far.pipe->fd());
  }
  return moved;
}

bool Router::drain_backlogs() {
  bool moved = advance_local();
  for (const size_t peer : attached_) {
    moved |= to(peer).advance(far_[peer].pipe->unread_bytes() >= kBacklogBytes);
  }
  return moved;
}

void Router::send_heartbeat(const Heartbeat& heartbeat) {
  Frame frame{.kind = FrameKind::heartbeat};
  frame.heartbeat = heartbeat;
  for (const size_t peer : attached_) {
    if (!to(peer).holds_heartbeat()) to(peer).queue(frame);
    to(peer).advance(false);
  }
}

std::optional<Heartbeat> Router::heartbeat_of(size_t peer) const {
  if (group_.is_local(peer)) return group_.members[peer].heap.header().heartbeat();
  if (far_[peer].pipe->fd() < 0) return std::nullopt;
  return far_[peer].heartbeat;
}

std::vector<Traffic> Router::look() {
  std::vector<Traffic> traffic(group_.size());
  for (const size_t peer : attached_) traffic[peer] = to(peer).look();
  // Shared memory is never slow, however much passes through it.
  for (const size_t peer : local_peers_) traffic[peer].any = to(peer).look().any;
  return traffic;
}

void Router::arm() {
  for (const size_t peer : local_peers_) {
    if (to(peer).has_output()) group_.members[peer].heap.header().service_doorbell.ring();
  }
  if (!watch_) return;
  for (const size_t peer : attached_) {
    Far& far = far_[peer];
    const bool wanted = to(peer).has_output() && !far.pipe->broken();
    if (far.watched && std::exchange(far.wants_room, wanted) != wanted) {
      watch_->want_room(far.pipe->fd(), peer, wanted);
    }
  }
  watch_->arm();
}

void Router::write(size_t peer, size_t staging_offset, Piece payload) {
  to(peer).queue({.kind = FrameKind::write, .id = staging_offset, .bytes = payload.size()},
                 payload);
}

void Router::signal(size_t peer, uint64_t epoch, size_t flag, const Signal& signal) {
  Frame frame{.kind = FrameKind::signal, .id = epoch % 2 * group_.layout.flags + flag};
  frame.signal = signal;
  to(peer).queue(frame);
}

bool Router::collectives_sent() const {
  return std::ranges::none_of(far_peers_, [&](size_t peer) {
    return links_[peer]->holds_collective() && !far_[peer].pipe->broken();
  });
}

std::span<std::byte> Router::on_header(size_t peer, const Frame& frame) {
  if (frame.kind > FrameKind::heartbeat) reject(peer, "a frame of no known kind");
  if (frame.kind == FrameKind::signal || frame.kind == FrameKind::heartbeat) return {};
  if (frame.kind != FrameKind::write) return messages_->on_header(peer, frame);
  const size_t staging_bytes = 2 * group_.layout.half_bytes;
  if (frame.id > staging_bytes || frame.bytes > staging_bytes - frame.id) {
    reject(peer, "a write that leaves the staging area");
  }
  return {group_.own().staging(0) + frame.id, frame.bytes};
}

void Router::on_payload(size_t peer, const Frame& frame) {
  if (frame.kind == FrameKind::write) return;
  if (frame.kind == FrameKind::heartbeat) return void(far_[peer].heartbeat = frame.heartbeat);
  if (frame.kind != FrameKind::signal) return messages_->on_payload(peer, frame);
  const size_t flags = group_.layout.flags;
  if (frame.id >= 2 * flags) reject(peer, "a signal to a flag that does not exist");
  group_.own().flag(frame.id / flags, frame.id % flags).raise(frame.signal);
}

std::vector<size_t> Router::ended() const {
  std::vector<size_t> peers;
  for (const size_t peer : attached_) {
    if (far_[peer].pipe->ended()) peers.push_back(peer);
  }
  return peers;
}

std::vector<size_t> Router::unacknowledged() const {
  std::vector<size_t> peers;
  for (const size_t peer : attached_) {
    if (links_[peer]->awaits_acknowledgement()) peers.push_back(peer);
  }
  return peers;
}

void Router::disown() {
  for (const size_t peer : far_peers_) far_[peer].pipe->disown();
  if (watch_) watch_->disown();
}

}  // namespace plait
