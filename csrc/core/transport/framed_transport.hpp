// What the transports share: a link to each rank on another host, and the frames of collectives and
// heartbeats on it. The receiving rank carries such a frame out on its own staging and flags.
#pragma once

#include "core/transport/transport.hpp"

namespace plait {

class FramedTransport : public Transport, Link::Listener {
 public:
  void put(size_t peer, size_t staging_offset, Piece payload) override;
  void signal(size_t peer, uint64_t epoch, size_t flag, const Signal& signal) override;
  void commit(size_t peer) override { link(peer).commit(); }
  bool has_sent_all() const override;
  Link& link(size_t peer) final { return *links_[peer]; }
  void send_heartbeat(const Heartbeat& heartbeat) final;

 protected:
  FramedTransport(Group& group, Link::Listener& messages)
      : group_(group), messages_(messages), links_(group.size()), heartbeats_(group.size()) {}

  // By rank, with none for this host's. The links own them.
  template <class SomePipe>
  std::vector<SomePipe*> make_pipes(auto&... arguments) {
    std::vector<SomePipe*> pipes(group_.size());
    for (size_t peer = 0; peer < group_.size(); ++peer) {
      if (group_.is_local(peer)) continue;
      auto pipe = std::make_unique<SomePipe>(arguments...);
      pipes[peer] = pipe.get();
      links_[peer].emplace(peer, std::move(pipe), static_cast<Link::Listener&>(*this));
    }
    return pipes;
  }

  LinkState state_of(size_t peer, bool is_connected, bool has_ended, std::string failure) const {
    return {is_connected, has_ended, links_[peer]->awaits_acknowledgement(), heartbeats_[peer],
            std::move(failure)};
  }

  Group& group_;
  std::vector<size_t> connected_;

 private:
  std::span<std::byte> on_header(size_t peer, const Frame& frame) final;
  void on_payload(size_t peer, const Frame& frame) final;
  void on_written(Transfer& transfer) final { messages_.on_written(transfer); }

  Link::Listener& messages_;
  std::vector<std::optional<Link>> links_;
  std::vector<Heartbeat> heartbeats_;
};

}  // namespace plait
