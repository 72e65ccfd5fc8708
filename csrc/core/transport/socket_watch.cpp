#include "core/transport/socket_watch.hpp"

#include <sys/eventfd.h>

namespace plait {
namespace {

constexpr int kEventsPerPoll = 64;
constexpr size_t kDismissed = 1;

}  // namespace

SocketWatch::SocketWatch(Doorbell& doorbell)
    : sockets_(epoll_create1(EPOLL_CLOEXEC), "cannot watch sockets"),
      trigger_(epoll_create1(EPOLL_CLOEXEC), "cannot watch sockets"),
      dismissal_(eventfd(0, EFD_CLOEXEC), "cannot watch sockets") {
  control(trigger_.get(), EPOLL_CTL_ADD, sockets_.get(), EPOLLONESHOT, 0);
  control(trigger_.get(), EPOLL_CTL_ADD, dismissal_.get(), EPOLLIN, kDismissed);
  ringer_ = start_thread("plait-sockets", [this, &doorbell] {
    for (epoll_event event{}; event.data.u64 != kDismissed;) {
      if (epoll_wait(trigger_.get(), &event, 1, -1) > 0) doorbell.ring();
    }
  });
}

SocketWatch::~SocketWatch() {
  eventfd_write(dismissal_.get(), 1);
  ringer_.join();
}

void SocketWatch::control(int epoll, int operation, int fd, uint32_t events, size_t data) {
  epoll_event event{.events = events, .data = {.u64 = data}};
  if (epoll_ctl(epoll, operation, fd, &event) != 0) throw_errno("cannot watch a socket");
}

// A socket that has hung up is reported whatever its events, so one with none is taken out.
void SocketWatch::change(int socket, size_t peer, uint32_t& watched, uint32_t wanted) {
  if (watched == wanted) return;
  const int operation = !watched ? EPOLL_CTL_ADD : wanted ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
  control(sockets_.get(), operation, socket, wanted, peer);
  watched = wanted;
}

std::span<const size_t> SocketWatch::ready_peers() {
  epoll_event events[kEventsPerPoll];
  const int count = epoll_wait(sockets_.get(), events, kEventsPerPoll, 0);
  ready_.clear();
  for (int i = 0; i < count; ++i) ready_.push_back(size_t(events[i].data.u64));
  return ready_;
}

void SocketWatch::arm() {
  control(trigger_.get(), EPOLL_CTL_MOD, sockets_.get(), EPOLLIN | EPOLLONESHOT, 0);
}

void SocketWatch::disown() {
  for (Descriptor* descriptor : {&sockets_, &trigger_, &dismissal_}) descriptor->reset();
}

}  // namespace plait
