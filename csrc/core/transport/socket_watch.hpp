// Tells which sockets have something to say. A sleeper waits on its doorbell, not on sockets, so a
// thread rings that doorbell when one of them becomes ready.
#pragma once

#include <sys/epoll.h>

#include <span>
#include <thread>
#include <vector>

#include "core/os/doorbell.hpp"

namespace plait {

class SocketWatch {
 public:
  explicit SocketWatch(Doorbell& doorbell);
  ~SocketWatch();

  // `watched` holds the events that the socket is watched for, and none at first.
  void change(int socket, size_t peer, uint32_t& watched, uint32_t wanted);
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
