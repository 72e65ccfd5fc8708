#include "core/transport/ofi.hpp"

#include <sys/timerfd.h>

#include <bit>

#include "core/transport/fabric_pipe.hpp"
#include "core/transport/framed_transport.hpp"
#include "core/transport/socket_watch.hpp"

namespace plait {
namespace {

// Registered memory is pinned, so a large job has small rings.
constexpr size_t kAllInboxesBytes = 32 << 20, kLeastInboxBytes = 32 << 10,
                 kMostInboxBytes = 1 << 20;
// Such a put shares one write with its signal, and is copied out of the inbox.
constexpr size_t kShortPutBytes = 8 << 10;
// How long a waiter sleeps if the provider will not wake it.
constexpr long kNapNanoseconds = 200'000;
// A write also fails if its peer has died or left, and then the link has merely ended.
constexpr auto kHangUpDelay = std::chrono::milliseconds(500);

}  // namespace

class OfiTransport final : public FramedTransport, Fabric::Listener {
 public:
  OfiTransport(Group& group, Link::Listener& messages, const std::string& host)
      : FramedTransport(group, messages),
        fabric_(host, group.size()),
        peers_(group.size()),
        timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot make a timer"),
        watch_(group.members[group.rank].heap.doorbell()) {
    if (group.size() > Notice::kRanks) throw FabricError("a notice cannot name so many ranks");
    const FabricPipe::Shared shared{
        fabric_, uint32_t(group.rank),
        std::clamp(std::bit_floor(kAllInboxesBytes / group.size()), kLeastInboxBytes,
                   kMostInboxBytes),
        fabric_.enrol({group.own().staging(0), 2 * group.layout.half_bytes}, true).remote};
    pipes_ = make_pipes<FabricPipe>(shared);
    for (const auto fd : {std::optional(timer_.get()), fabric_.wait_fd()}) {
      if (uint32_t watched = 0; fd) watch_.change(*fd, group.rank, watched, EPOLLIN);
    }
  }

  std::string card(size_t peer) override { return pipe_to(peer).card(); }

  void connect(size_t peer, std::unique_ptr<TransportAddress> address) override {
    auto& ofi = dynamic_cast<OfiAddress&>(*address);
    pipe_to(peer).connect(ofi.card);
    watch_.change(ofi.socket.get(), peer, peers_[peer].watched, EPOLLIN);
    peers_[peer].socket = std::move(ofi.socket);
    connected_.push_back(peer);
  }

  void put(size_t peer, size_t offset, Piece payload) override {
    // A put in a frame is carried out late, so a later one to the same bytes must follow it there.
    Range& framed = peers_[peer].framed_puts;
    const size_t half = offset / group_.layout.half_bytes, end = offset + payload.size();
    if (framed.half != half) framed = {half};
    if (payload.size() > kShortPutBytes && (end <= framed.begin || framed.end <= offset)) {
      return pipes_[peer]->put(offset, payload);
    }
    framed = {half, std::min(framed.begin, offset), std::max(framed.end, end)};
    FramedTransport::put(peer, offset, payload);
  }

  void commit(size_t peer) override {
    pipes_[peer]->commit();
    FramedTransport::commit(peer);
    pipes_[peer]->note_collective();
  }

  // Some providers send only while they are polled, so what has not landed may not even have left.
  bool has_sent_all() const override {
    const auto is_done = [](FabricPipe* pipe) {
      return !pipe || pipe->has_delivered_collectives();
    };
    return FramedTransport::has_sent_all() && std::ranges::all_of(pipes_, is_done);
  }

  bool progress() override {
    bool moved = fabric_.poll(*this);
    for (const size_t peer : connected_) {
      FabricPipe& pipe = *pipes_[peer];
      const bool had_collective = link(peer).holds_collective();
      moved |= pipe.advance();
      moved |= link(peer).advance(true);
      if (had_collective) pipe.note_collective();
    }
    return moved;
  }

  bool drain_backlogs() override { return progress() || notice_ends(); }

  void arm() override {
    const auto must_retry = [&](size_t peer) { return pipes_[peer]->must_retry(); };
    const bool has_ended = notice_ends();
    const bool naps = !fabric_.wait_fd() || std::ranges::any_of(connected_, must_retry);
    if (std::exchange(naps_, naps) || naps) {
      const itimerspec once{.it_value = {0, naps ? kNapNanoseconds : 0}};
      timerfd_settime(timer_.get(), 0, &once, nullptr);
    }
    if (has_ended || (fabric_.wait_fd() && !fabric_.may_sleep())) {
      return group_.members[group_.rank].heap.doorbell().ring();
    }
    watch_.arm();
  }

  LinkState state(size_t rank) const override {
    const FabricPipe& pipe = *pipes_[rank];
    const Peer& peer = peers_[rank];
    const bool has_hung_up = pipe.is_connected() && !peer.watched;
    const bool is_cut = !pipe.failure().empty() && !has_hung_up && peer.failed_at &&
                        Clock::now() - *peer.failed_at > kHangUpDelay;
    LinkState state = state_of(rank, pipe.is_connected(), has_hung_up && pipe.ended(),
                               is_cut ? pipe.failure() : std::string());
    // Until it is known why a write has failed, its bytes do not count as delivered.
    state.awaits_acknowledgement |= !pipe.failure().empty() && !has_hung_up && !is_cut;
    return state;
  }

  void disown() override {
    for (Peer& peer : peers_) peer.socket.reset();
    timer_.reset();
    watch_.disown();
  }

 private:
  struct Range {
    size_t half = 0, begin = SIZE_MAX, end = 0;
  };
  struct Peer {
    Descriptor socket;
    uint32_t watched = 0;
    Range framed_puts;  // all of them since the last put to the staging's other half
    std::optional<Clock::time_point> failed_at;
  };

  FabricPipe& pipe_to(size_t peer) {
    if (peer >= pipes_.size() || !pipes_[peer])
      throw std::runtime_error("rank " + std::to_string(peer) + " has no link on the fabric");
    return *pipes_[peer];
  }

  // Nothing is ever sent on a socket, so one that is ready has ended.
  bool notice_ends() {
    bool any = false;
    for (const size_t rank : watch_.ready_peers()) {
      if (rank == group_.rank) continue;
      // A rank leaves only when its writes have landed, so their notices are in the queue.
      while (fabric_.poll(*this)) {
      }
      pipes_[rank]->hang_up();
      watch_.change(peers_[rank].socket.get(), rank, peers_[rank].watched, 0);
      any = true;
    }
    for (const size_t rank : connected_) {
      auto& failed_at = peers_[rank].failed_at;
      if (!failed_at && !pipes_[rank]->failure().empty()) failed_at = Clock::now();
    }
    return any;
  }

  void on_notice(uint32_t bits) override {
    const auto notice = std::bit_cast<Notice>(bits);
    pipe_to(notice.sender).on_notice(notice);
  }

  void on_completion(Fabric::Context& context, const char* failure) override {
    FabricPipe::on_completion(context, failure);
  }

  Fabric fabric_;  // it is closed before the base's pipes, which hold the contexts of its writes
  std::vector<FabricPipe*> pipes_;
  std::vector<Peer> peers_;
  Descriptor timer_;
  bool naps_ = false;
  SocketWatch watch_;
};

TransportFactory ofi_transport_at(std::string host) {
  return [host](Group& group, Link::Listener& messages) -> std::unique_ptr<Transport> {
    return std::make_unique<OfiTransport>(group, messages, host);
  };
}

}  // namespace plait
