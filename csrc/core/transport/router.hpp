// This rank's links to all others: rings to those on its host, and sockets to the rest.
//
// Between hosts, a collective's writes and signals travel as frames, and the receiving rank carries
// them out on its own staging and flags. They may arrive a round early, into the half that is free.
#pragma once

#include <optional>

#include "core/memory/group.hpp"
#include "core/transport/link.hpp"
#include "core/transport/tcp.hpp"

namespace plait {

class Router final : Link::Listener {
 public:
  explicit Router(Group& group);

  void deliver_messages_to(Link::Listener& listener) { messages_ = &listener; }
  Link& to(size_t peer) { return *links_[peer]; }
  void attach(size_t peer, Descriptor socket);

  // Both return whether any bytes moved.
  bool advance_local();
  bool advance_remote();

  // The caller is about to sleep. It must be woken when a socket is ready, and a peer whose pipe
  // is full must read it.
  void arm();

  // Reads what a peer may be blocked on, while this rank expects nothing.
  bool drain_backlogs();

  void send_heartbeat(const Heartbeat& heartbeat);
  // Empty for a rank on another host until its link is open.
  std::optional<Heartbeat> heartbeat_of(size_t peer) const;
  std::vector<Traffic> look();  // by rank

  // The payload is only borrowed, until the link's `commit`.
  void write(size_t peer, size_t staging_offset, Piece payload);
  void signal(size_t peer, uint64_t epoch, size_t flag, const Signal& signal);
  bool collectives_sent() const;

  std::vector<size_t> ended() const;
  // Links whose last bytes a reset could still destroy, were the socket closed now.
  std::vector<size_t> unacknowledged() const;
  void disown();

 private:
  struct Far {
    TcpPipe* pipe = nullptr;
    bool watched = false, wants_room = false, ready = false;
    Heartbeat heartbeat{};
  };

  std::span<std::byte> on_header(size_t peer, const Frame& frame) override;
  void on_payload(size_t peer, const Frame& frame) override;
  void on_written(Transfer& transfer) override { messages_->on_written(transfer); }

  Group& group_;
  Link::Listener* messages_ = nullptr;
  std::vector<std::optional<Link>> links_;  // none to this rank itself
  std::vector<Far> far_;
  std::vector<size_t> local_peers_, far_peers_, attached_;
  std::optional<SocketWatch> watch_;
};

}  // namespace plait
