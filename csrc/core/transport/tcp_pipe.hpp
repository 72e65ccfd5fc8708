// A pipe over one TCP connection, plain or with TLS.
#pragma once

#include "core/os/system.hpp"
#include "core/transport/tls.hpp"

namespace plait {

class TcpPipe final : public Pipe {
 public:
  // It takes and gives nothing until it has a socket. Without a session it is plain.
  void attach(Descriptor socket, std::unique_ptr<TlsSession> tls);
  int fd() const { return socket_.get(); }

  // Bytes count as taken only when the kernel has them. Some that were not taken may have been
  // encrypted already, so the next call must offer them again.
  size_t write(std::span<const Piece> pieces) override;
  size_t read(Destination room) override;
  bool broken() const override { return ended_ || write_failed_; }
  size_t unacknowledged_bytes() const override;

  bool has_buffered() const { return tls_ ? !ended_ && tls_->has_unread() : !buffered_.empty(); }
  bool ended() const { return ended_; }  // and all that came before the end has been read
  const std::string& failure() const { return failure_; }  // of TLS, which has ended it
  size_t unread_bytes() const;
  void disown() { socket_.reset(); }

 private:
  size_t send(std::span<const Piece> pieces);
  size_t receive(std::span<std::byte> first, std::span<std::byte> second);
  size_t write_encrypted(std::span<const Piece> pieces);
  size_t read_encrypted(std::span<std::byte> into);
  size_t fail(const TlsError& error);

  Descriptor socket_;
  std::unique_ptr<TlsSession> tls_;
  size_t encrypted_bytes_ = 0;  // whose records have yet to leave
  size_t ciphertext_per_read_ = 0;
  std::string failure_;
  // What follows the bytes asked for, so that a header, a small payload and a signal take one call.
  std::vector<std::byte> buffer_;
  std::span<const std::byte> buffered_;
  bool just_emptied_ = false, ended_ = false, write_failed_ = false;
};

}  // namespace plait
