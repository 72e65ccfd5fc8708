// One end of a TLS 1.3 connection, by OpenSSL.
//
// Both ends hold an external pre-shared key, and there are no certificates. The handshake is always
// psk_dhe_ke, so the key does not open recorded traffic. A session touches no socket: its owner
// carries `outgoing` to the peer and fills `incoming`. Python does so for the handshake, and then
// hands the session of a data link to the engine.
#pragma once

#include <array>
#include <memory>
#include <stdexcept>

#include "core/transport/byte_queue.hpp"

namespace plait {

namespace openssl {
struct Ssl;
}

// The session is of no use afterwards.
struct TlsError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Takes OpenSSL from this library or from those that it needs. It comes before the first session.
void load_openssl(const std::string& path);

class TlsSession {
 public:
  static constexpr size_t kRecordBytes = 16 << 10;
  using Key = std::array<uint8_t, 32>;

  // `suites` is a list in OpenSSL's form. The client's order counts.
  TlsSession(const Key& key, bool is_server, const char* suites);
  TlsSession(TlsSession&& other);

  // Goes as far as `incoming` allows, and returns whether it is complete.
  bool handshake();
  // Adds records with the first `most` bytes of the pieces to `outgoing`. Returns how many it took.
  size_t encrypt(std::span<const Piece> pieces, size_t most);
  // Gives only bytes whose whole record has been verified, and none if that has yet to come.
  size_t decrypt(std::span<std::byte> into);

  bool has_unread() const;
  // What the last call lacked. So many bytes can be fetched without reading beyond a record.
  size_t missing_bytes() const { return missing_bytes_; }

  ByteQueue incoming, outgoing;

 private:
  friend struct TlsCallbacks;
  struct Free {
    void operator()(openssl::Ssl* ssl) const;
  };

  openssl::Ssl* ssl() const;
  void add_record(Piece plaintext);

  Key key_;
  std::unique_ptr<openssl::Ssl, Free> ssl_;
  size_t missing_bytes_ = 0, records_ = 0;
};

}  // namespace plait
