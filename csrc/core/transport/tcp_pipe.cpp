#include "core/transport/tcp_pipe.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "kernels/kernels.hpp"

namespace plait {
namespace {

constexpr size_t kReadAheadBytes = 8 << 10;
// Several records share a system call, and they still fit the cache.
constexpr size_t kCiphertextBytes = 128 << 10;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

void TcpPipe::attach(Descriptor socket, std::unique_ptr<TlsSession> tls) {
  if (!tls) buffer_.resize(kReadAheadBytes);
  ciphertext_per_read_ = kReadAheadBytes;
  socket_ = std::move(socket);
  tls_ = std::move(tls);
}

size_t TcpPipe::write(std::span<const Piece> pieces) {
  if (fd() < 0 || broken()) return 0;
  return tls_ ? write_encrypted(pieces) : send(pieces);
}

size_t TcpPipe::read(Destination room) {
  const auto into = room.bytes;
  if (tls_) return read_encrypted(into);
  if (has_buffered()) {
    const size_t bytes = std::min(into.size(), buffered_.size());
    copy_bytes(into.data(), buffered_.data(), bytes);
    buffered_ = buffered_.subspan(bytes);
    return bytes;
  }
  const size_t bytes = receive(into, buffer_), given = std::min(bytes, into.size());
  buffered_ = std::span(buffer_).first(bytes - given);
  return given;
}

size_t TcpPipe::send(std::span<const Piece> pieces) {
  std::array<iovec, kMaxPieces + 1> vectors;  // and a stripe's header
  for (size_t i = 0; i < pieces.size(); ++i) {
    vectors[i] = {const_cast<std::byte*>(pieces[i].data()), pieces[i].size()};
  }
  const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = pieces.size()};
  const ssize_t bytes = sendmsg(fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (bytes >= 0) return bytes;
  write_failed_ = !would_block();
  return 0;
}

size_t TcpPipe::receive(std::span<std::byte> first, std::span<std::byte> second) {
  if (fd() < 0 || ended_ || std::exchange(just_emptied_, false)) return 0;
  iovec vectors[] = {{first.data(), first.size()}, {second.data(), second.size()}};
  msghdr message{.msg_iov = vectors, .msg_iovlen = 2};
  const ssize_t bytes = recvmsg(fd(), &message, MSG_DONTWAIT);
  if (bytes <= 0) {
    ended_ = bytes == 0 || !would_block();
    return 0;
  }
  just_emptied_ = size_t(bytes) < first.size() + second.size();
  return bytes;
}

size_t TcpPipe::write_encrypted(std::span<const Piece> pieces) try {
  if (!encrypted_bytes_) encrypted_bytes_ = tls_->encrypt(pieces, kCiphertextBytes);
  const Piece records = tls_->outgoing.contents();
  tls_->outgoing.drop(send({&records, 1}));
  return tls_->outgoing.empty() ? std::exchange(encrypted_bytes_, 0) : 0;
} catch (const TlsError& error) {
  return fail(error);
}

size_t TcpPipe::read_encrypted(std::span<std::byte> into) try {
  for (;;) {
    if (const size_t bytes = has_buffered() ? tls_->decrypt(into) : 0) return bytes;
    const size_t bytes = receive(tls_->incoming.room(ciphertext_per_read_), {});
    if (!bytes) return 0;
    tls_->incoming.extend(bytes);
    // Only a busy link gets a large buffer.
    if (bytes == ciphertext_per_read_) ciphertext_per_read_ = std::min(2 * bytes, kCiphertextBytes);
  }
} catch (const TlsError& error) {
  return fail(error);
}

size_t TcpPipe::fail(const TlsError& error) {
  failure_ = error.what();
  ended_ = true;
  return 0;
}

size_t TcpPipe::unacknowledged_bytes() const {
  int bytes = 0;
  return fd() >= 0 && !broken() && ioctl(fd(), SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

size_t TcpPipe::unread_bytes() const {
  int bytes = 0;
  return fd() >= 0 && ioctl(fd(), SIOCINQ, &bytes) == 0 ? bytes : 0;
}

}  // namespace plait
