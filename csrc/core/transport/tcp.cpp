#include "core/transport/tcp.hpp"

#include <stdexcept>
#include <string>

#include "core/transport/tcp_pipe.hpp"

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

class TcpTransport final : public Transport, Link::Listener {
 public:
  TcpTransport(Group& group, Link::Listener& messages)
      : group_(group),
        messages_(messages),
        peers_(group.size()),
        watch_(group.members[group.rank].heap.doorbell()) {
    for (size_t rank = 0; rank < group.size(); ++rank) {
      if (group.is_local(rank)) continue;
      auto pipe = std::make_unique<TcpPipe>();
      peers_[rank].pipe = pipe.get();
      peers_[rank].link.emplace(rank, std::move(pipe), static_cast<Link::Listener&>(*this));
    }
  }

  void connect(size_t rank, std::unique_ptr<TransportAddress> address) override {
    Peer& peer = peers_.at(rank);
    if (!peer.pipe || peer.pipe->fd() >= 0)
      throw std::invalid_argument("no link awaits this socket");
    Descriptor& socket = dynamic_cast<TcpAddress&>(*address).socket;
    watch_.add(socket.get(), rank);
    peer.pipe->attach(std::move(socket));
    peer.is_watched = true;
    connected_.push_back(rank);
  }

  void put(size_t peer, size_t staging_offset, Piece payload) override {
    link(peer).queue({.kind = FrameKind::write, .id = staging_offset, .bytes = payload.size()},
                     payload);
  }

  void signal(size_t peer, uint64_t epoch, size_t flag, const Signal& signal) override {
    Frame frame{.kind = FrameKind::signal, .id = epoch % 2 * group_.layout.flags + flag};
    frame.signal = signal;
    link(peer).queue(frame);
  }

  void commit(size_t peer) override { link(peer).commit(); }

  bool has_sent_all() const override {
    return std::ranges::none_of(peers_, [](const Peer& peer) {
      return peer.pipe && peer.link->holds_collective() && !peer.pipe->broken();
    });
  }

  Link& link(size_t peer) override { return *peers_[peer].link; }

  bool progress() override {
    const bool polled = connected_.size() > kUnpolledSockets;
    if (polled) {
      for (const size_t rank : watch_.ready_peers()) peers_[rank].is_ready = true;
    }
    bool moved = false;
    for (const size_t rank : connected_) {
      Peer& peer = peers_[rank];
      const bool is_ready = std::exchange(peer.is_ready, false);
      moved |= peer.link->advance(is_ready || !polled || peer.pipe->has_buffered());
      if (peer.pipe->ended() && std::exchange(peer.is_watched, false)) {
        watch_.remove(peer.pipe->fd());
      }
    }
    return moved;
  }

  bool drain_backlogs() override {
    bool moved = false;
    for (const size_t rank : connected_) {
      moved |= link(rank).advance(peers_[rank].pipe->unread_bytes() >= kBacklogBytes);
    }
    return moved;
  }

  void arm() override {
    for (const size_t rank : connected_) {
      Peer& peer = peers_[rank];
      const bool wanted = peer.link->has_output() && !peer.pipe->broken();
      if (peer.is_watched && std::exchange(peer.wants_room, wanted) != wanted) {
        watch_.want_room(peer.pipe->fd(), rank, wanted);
      }
    }
    watch_.arm();
  }

  void send_heartbeat(const Heartbeat& heartbeat) override {
    Frame frame{.kind = FrameKind::heartbeat};
    frame.heartbeat = heartbeat;
    for (const size_t rank : connected_) {
      if (!link(rank).holds_heartbeat()) link(rank).queue(frame);
      link(rank).advance(false);
    }
  }

  LinkState state(size_t rank) const override {
    const Peer& peer = peers_[rank];
    return {peer.pipe->fd() >= 0, peer.pipe->ended(), peer.link->awaits_acknowledgement(),
            peer.heartbeat};
  }

  void disown() override {
    for (Peer& peer : peers_) {
      if (peer.pipe) peer.pipe->disown();
    }
    watch_.disown();
  }

 private:
  // A rank on this host has neither link nor pipe.
  struct Peer {
    std::optional<Link> link;
    TcpPipe* pipe = nullptr;
    bool is_watched = false, wants_room = false, is_ready = false;
    Heartbeat heartbeat{};
  };

  std::span<std::byte> on_header(size_t peer, const Frame& frame) override {
    if (frame.kind > FrameKind::heartbeat) reject(peer, "a frame of no known kind");
    if (frame.kind == FrameKind::signal || frame.kind == FrameKind::heartbeat) return {};
    if (frame.kind != FrameKind::write) return messages_.on_header(peer, frame);
    const size_t staging_bytes = 2 * group_.layout.half_bytes;
    if (frame.id > staging_bytes || frame.bytes > staging_bytes - frame.id) {
      reject(peer, "a write that leaves the staging area");
    }
    return {group_.own().staging(0) + frame.id, frame.bytes};
  }

  void on_payload(size_t peer, const Frame& frame) override {
    if (frame.kind == FrameKind::write) return;
    if (frame.kind == FrameKind::heartbeat) return void(peers_[peer].heartbeat = frame.heartbeat);
    if (frame.kind != FrameKind::signal) return messages_.on_payload(peer, frame);
    const size_t flags = group_.layout.flags;
    if (frame.id >= 2 * flags) reject(peer, "a signal to a flag that does not exist");
    group_.own().flag(frame.id / flags, frame.id % flags).raise(frame.signal);
  }

  void on_written(Transfer& transfer) override { messages_.on_written(transfer); }

  Group& group_;
  Link::Listener& messages_;
  std::vector<Peer> peers_;
  std::vector<size_t> connected_;
  SocketWatch watch_;
};

std::unique_ptr<Transport> make_tcp_transport(Group& group, Link::Listener& messages) {
  return std::make_unique<TcpTransport>(group, messages);
}

}  // namespace plait
