// A pipe over a TCP socket, and the watch on many such sockets.
#pragma once

#include <thread>
#include <vector>

#include "core/os/doorbell.hpp"
#include "core/transport/pipe.hpp"

namespace plait {

class TcpPipe final : public Pipe {
 public:
  // It takes and gives nothing until it has a socket.
  void attach(Descriptor socket);
  int fd() const { return socket_.get(); }

  size_t write(std::span<const Piece> pieces) override;
  size_t read(Destination room) override;
  bool prefers_batches() const override { return true; }
  bool broken() const override { return ended_ || write_failed_; }
  size_t unacknowledged_bytes() const override;

  bool has_buffered() const { return !buffered_.empty(); }
  bool ended() const { return ended_; }  // and all that came before the end has been read
  size_t unread_bytes() const;
  void disown() { socket_.reset(); }

 private:
  Descriptor socket_;
  // What follows the bytes asked for, so that a header, a small payload and a signal take one call.
  std::vector<std::byte> buffer_;
  std::span<const std::byte> buffered_;
  bool just_emptied_ = false, ended_ = false, write_failed_ = false;
};

// Tells which sockets have something to say. A sleeper waits on its doorbell, not on sockets, so a
// thread rings that doorbell when one of them becomes ready.
class SocketWatch {
 public:
  explicit SocketWatch(Doorbell& doorbell);
  ~SocketWatch();

  void add(int socket, size_t peer);
  void want_room(int socket, size_t peer, bool wanted);
  void remove(int socket);
  std::span<const size_t> ready_peers();

  // Has the doorbell rung once, as soon as any socket is ready.
  void arm();
  void disown();

 private:
  void control(int epoll, int operation, int fd, uint32_t events, size_t data);

  Descriptor sockets_, trigger_, dismissal_;
  std::vector<size_t> ready_;
  std::thread ringer_;
};

}  // namespace plait
