#include "core/transport/tcp_pipe.hpp"

#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "kernels/kernels.hpp"

namespace plait {
namespace {

constexpr size_t kReadAheadBytes = 8 << 10;
constexpr int kEventsPerPoll = 64;
constexpr size_t kDismissed = 1;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

void TcpPipe::attach(Descriptor socket) {
  buffer_.resize(kReadAheadBytes);
  socket_ = std::move(socket);
}

size_t TcpPipe::write(std::span<const Piece> pieces) {
  if (fd() < 0 || broken()) return 0;
  std::array<iovec, kMaxPieces> vectors;
  for (size_t i = 0; i < pieces.size(); ++i) {
    vectors[i] = {const_cast<std::byte*>(pieces[i].data()), pieces[i].size()};
  }
  const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = pieces.size()};
  const ssize_t bytes = sendmsg(fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (bytes >= 0) return bytes;
  write_failed_ = !would_block();
  return 0;
}

size_t TcpPipe::read(Destination room) {
  const auto into = room.bytes;
  if (has_buffered()) {
    const size_t bytes = std::min(into.size(), buffered_.size());
    copy_bytes(into.data(), buffered_.data(), bytes);
    buffered_ = buffered_.subspan(bytes);
    return bytes;
  }
  if (fd() < 0 || ended_ || std::exchange(just_emptied_, false)) return 0;
  iovec vectors[] = {{into.data(), into.size()}, {buffer_.data(), buffer_.size()}};
  msghdr message{.msg_iov = vectors, .msg_iovlen = 2};
  const ssize_t result = recvmsg(fd(), &message, MSG_DONTWAIT);
  if (result <= 0) {
    ended_ = result == 0 || !would_block();
    return 0;
  }
  const size_t bytes = result, given = std::min(bytes, into.size());
  buffered_ = std::span(buffer_).first(bytes - given);
  just_emptied_ = bytes < into.size() + buffer_.size();
  return given;
}

size_t TcpPipe::unacknowledged_bytes() const {
  int bytes = 0;
  return fd() >= 0 && !broken() && ioctl(fd(), SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

size_t TcpPipe::unread_bytes() const {
  int bytes = 0;
  return fd() >= 0 && ioctl(fd(), SIOCINQ, &bytes) == 0 ? bytes : 0;
}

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

void SocketWatch::add(int socket, size_t peer) {
  control(sockets_.get(), EPOLL_CTL_ADD, socket, EPOLLIN, peer);
}

void SocketWatch::want_room(int socket, size_t peer, bool wanted) {
  control(sockets_.get(), EPOLL_CTL_MOD, socket, wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, peer);
}

void SocketWatch::remove(int socket) { control(sockets_.get(), EPOLL_CTL_DEL, socket, 0, 0); }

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
