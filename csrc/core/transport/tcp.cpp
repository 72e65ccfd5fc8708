#include "core/transport/tcp.hpp"

#include "core/transport/framed_transport.hpp"
#include "core/transport/striped_pipe.hpp"

namespace plait {
namespace {

// With so few links, trying each is cheaper than asking which are ready.
constexpr size_t kUnpolledLinks = 2;
// With less unread than this a socket has room, and so its sender is not blocked.
constexpr size_t kBacklogBytes = 16 << 10;

}  // namespace

class TcpTransport final : public FramedTransport {
 public:
  TcpTransport(Group& group, Link::Listener& messages)
      : FramedTransport(group, messages),
        pipes_(make_pipes<StripedPipe>()),
        is_ready_(group.size()),
        watch_(group.members[group.rank].heap.doorbell()) {}

  std::string card(size_t) override { return {}; }

  void connect(size_t peer, std::unique_ptr<TransportAddress> address) override {
    StripedPipe* const pipe = pipes_.at(peer);
    if (!pipe) throw std::invalid_argument("no link awaits this socket");
    auto& tcp = dynamic_cast<TcpAddress&>(*address);
    pipe->attach(tcp.lane, std::move(tcp.socket), std::move(tcp.tls), std::move(tcp.ask_for_lanes));
    if (!tcp.lane) connected_.push_back(peer);
    pipe->watch(watch_, peer, false);
  }

  bool progress() override {
    const bool polled = connected_.size() > kUnpolledLinks;
    if (polled) {
      for (const size_t peer : watch_.ready_peers()) is_ready_[peer] = true;
    }
    bool moved = false;
    for (const size_t peer : connected_) {
      StripedPipe& pipe = *pipes_[peer];
      const bool is_ready = std::exchange(is_ready_[peer], false);
      moved |= link(peer).advance(is_ready || !polled || pipe.may_have_unwatched_input());
      if (is_ready && pipe.ended()) pipe.watch(watch_, peer, false);
    }
    return moved;
  }

  bool drain_backlogs() override {
    bool moved = false;
    for (const size_t peer : connected_) {
      moved |= link(peer).advance(pipes_[peer]->unread_bytes() >= kBacklogBytes);
    }
    return moved;
  }

  void arm() override {
    for (const size_t peer : connected_) pipes_[peer]->watch(watch_, peer, link(peer).has_output());
    watch_.arm();
  }

  LinkState state(size_t peer) const override {
    const StripedPipe& pipe = *pipes_[peer];
    return state_of(peer, pipe.is_connected(), pipe.ended(), pipe.failure());
  }

  void disown() override {
    for (const size_t peer : connected_) pipes_[peer]->disown();
    watch_.disown();
  }

 private:
  std::vector<StripedPipe*> pipes_;
  std::vector<char> is_ready_;
  SocketWatch watch_;
};

std::unique_ptr<Transport> make_tcp_transport(Group& group, Link::Listener& messages) {
  return std::make_unique<TcpTransport>(group, messages);
}

}  // namespace plait
