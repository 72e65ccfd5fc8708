// One pipe over several TCP connections, for networks that cap each flow.
//
// The connections are *lanes*. The stream is cut into *stripes*, and lane 0 carries a header for
// each, which gives its length and its lane. The reader follows the headers, so bytes come out in
// the order in which they went in, and a signal cannot overtake a write.
//
// A pipe starts with lane 0, and asks for more once the network holds that back. A stripe takes the
// lane with the least under way, so a slow lane gets less. Short writes stay on lane 0.
#pragma once

#include <functional>

#include "core/transport/socket_watch.hpp"
#include "core/transport/striping_policy.hpp"
#include "core/transport/tcp_pipe.hpp"

namespace plait {

class StripedPipe final : public Pipe {
 public:
  // `ask_for_lanes` comes with lane 0, and is called at most once. If neither end has it, the pipe
  // is that one connection, without headers.
  void attach(size_t lane, Descriptor socket, std::unique_ptr<TlsSession> tls,
              std::function<void()> ask_for_lanes);
  bool is_connected() const { return first().fd() >= 0; }

  size_t write(std::span<const Piece> pieces) override;
  size_t read(Destination room) override;
  bool prefers_batches() const override { return true; }
  bool broken() const override { return has_failed_ || first().broken() || ended(); }
  size_t unacknowledged_bytes() const override;

  // Has the lanes watched on which it can go on. Others may be ready for long, and must not wake.
  void watch(SocketWatch& watch, size_t peer, bool has_output);
  // Whether the watch might not tell that there is something to read.
  bool may_have_unwatched_input() const;

  bool ended() const;  // and all that came before the end has been read
  std::string failure() const;
  size_t unread_bytes() const;
  void disown();

 private:
  struct Lane {
    TcpPipe pipe;
    uint32_t watched = 0;
  };
  struct Header {
    uint32_t bytes : 24, lane : 8;
  };
  // The one that is being written or read. Its `header.bytes` counts down after the header.
  struct Stripe {
    Header header{};
    size_t header_done = 0;

    bool is_past_header() const { return header_done == sizeof header; }
    size_t next_lane() const { return is_past_header() ? header.lane : 0; }
    void advance(size_t bytes) {
      if (is_past_header() && !(header.bytes -= bytes)) *this = {};
    }
  };

  const TcpPipe& first() const { return lanes_[0].pipe; }
  bool start_stripe(size_t offered_bytes);
  size_t write_stripe(std::span<const Piece> pieces);
  void consult_policy(Clock::time_point now);
  void fail();

  std::vector<Lane> lanes_ =
      std::vector<Lane>(1);  // 1, or kMaxLanes of which some may lack a socket
  bool has_headers_ = false, has_failed_ = false;
  Stripe outgoing_, incoming_;
  StripingPolicy policy_;
  Clock::time_point next_look_;
  Clock::duration work_{};  // on long writes and reads, since the last look
  std::function<void()> ask_for_lanes_;
};

}  // namespace plait
