#include "core/transport/tls.hpp"

#include <utility>

#include "core/transport/openssl.hpp"

namespace plait {
namespace {

// TLS_AES_128_GCM_SHA256. The key then serves every suite with SHA-256.
constexpr uint8_t kSuiteCode[] = {0x13, 0x01};
constexpr uint8_t kKeyName[] = {'p', 'l', 'a', 'i', 't'};
// RFC 8446 allows 2^24.5 records under one key of AES-GCM, and OpenSSL does not count them.
constexpr size_t kRecordsPerKey = 1 << 16;

const openssl::Functions* libssl;
openssl::Context* tls_context;
openssl::BioMethod* queues_method;

// Python's ssl module shares this thread's queue of errors, so it is left empty.
[[noreturn]] void throw_tls_error() {
  const char* const reason = libssl->ERR_reason_error_string(libssl->ERR_peek_last_error());
  libssl->ERR_clear_error();
  throw TlsError(std::string("TLS: ") + (reason ? reason : "the session has ended"));
}

}  // namespace

struct TlsCallbacks {
  static TlsSession& owner(openssl::Bio* bio) {
    return *static_cast<TlsSession*>(libssl->BIO_get_data(bio));
  }

  static int read(openssl::Bio* bio, char* into, int bytes) {
    constexpr int kTryAgain = openssl::BIO_FLAGS_READ | openssl::BIO_FLAGS_SHOULD_RETRY;
    TlsSession& session = owner(bio);
    libssl->BIO_clear_flags(bio, kTryAgain);
    if (const size_t given = session.incoming.take(std::as_writable_bytes(std::span(into, bytes))))
      return given;
    session.missing_bytes_ = bytes;
    libssl->BIO_set_flags(bio, kTryAgain);
    return -1;
  }

  static int write(openssl::Bio* bio, const char* from, int bytes) try {
    owner(bio).outgoing.append(std::as_bytes(std::span(from, bytes)));
    return bytes;
  } catch (const std::bad_alloc&) {
    return -1;
  }

  static long control(openssl::Bio*, int command, long, void*) {
    return command == openssl::BIO_CTRL_FLUSH;
  }

  // A listener has only one key, whatever the caller names.
  static int find_key(openssl::Ssl* ssl, const uint8_t*, size_t, openssl::Session** found) {
    const TlsSession::Key& key = owner(libssl->SSL_get_rbio(ssl)).key_;
    openssl::Session* const session = libssl->SSL_SESSION_new();
    const openssl::Cipher* const suite = libssl->SSL_CIPHER_find(ssl, kSuiteCode);
    if (session && suite && libssl->SSL_SESSION_set1_master_key(session, key.data(), key.size()) &&
        libssl->SSL_SESSION_set_cipher(session, suite) &&
        libssl->SSL_SESSION_set_protocol_version(session, openssl::TLS1_3_VERSION)) {
      *found = session;
      return 1;
    }
    libssl->SSL_SESSION_free(session);
    return 0;
  }

  static int offer_key(openssl::Ssl* ssl, const void*, const uint8_t** name, size_t* name_bytes,
                       openssl::Session** offered) {
    *name = kKeyName, *name_bytes = sizeof kKeyName;
    return find_key(ssl, *name, *name_bytes, offered);
  }
};

void load_openssl(const std::string& path) {
  using namespace openssl;
  if (queues_method) return;
  libssl = new Functions{Library(path)};
  Context* const context = libssl->SSL_CTX_new(libssl->TLS_method());
  BioMethod* const method = libssl->BIO_meth_new(BIO_TYPE_SOURCE_SINK, "plait");
  if (!context || !method ||
      !libssl->SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, nullptr)) {
    throw_tls_error();
  }
  // The system's configuration may have allowed a handshake without fresh keys.
  libssl->SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  libssl->SSL_CTX_ctrl(context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, nullptr);
  libssl->SSL_CTX_set_num_tickets(context, 0);
  libssl->SSL_CTX_set_psk_use_session_callback(context, TlsCallbacks::offer_key);
  libssl->SSL_CTX_set_psk_find_session_callback(context, TlsCallbacks::find_key);
  libssl->BIO_meth_set_read(method, TlsCallbacks::read);
  libssl->BIO_meth_set_write(method, TlsCallbacks::write);
  libssl->BIO_meth_set_ctrl(method, TlsCallbacks::control);
  tls_context = context, queues_method = method;
}

TlsSession::TlsSession(const Key& key, bool is_server, const char* suites) : key_(key) {
  if (!queues_method) throw std::logic_error("OpenSSL has not been loaded");
  ssl_.reset(libssl->SSL_new(tls_context));
  openssl::Bio* const bio = ssl_ && libssl->SSL_set_ciphersuites(ssl_.get(), suites)
                                ? libssl->BIO_new(queues_method)
                                : nullptr;
  if (!bio) throw_tls_error();
  libssl->BIO_set_data(bio, this);
  libssl->BIO_set_init(bio, 1);
  libssl->SSL_set_bio(ssl_.get(), bio, bio);
  (is_server ? libssl->SSL_set_accept_state : libssl->SSL_set_connect_state)(ssl_.get());
  // No authority is trusted, so a server cannot offer a certificate in place of the key.
  if (!is_server) libssl->SSL_set_verify(ssl_.get(), openssl::SSL_VERIFY_PEER, nullptr);
}

TlsSession::TlsSession(TlsSession&& other)
    : incoming(std::exchange(other.incoming, {})),
      outgoing(std::exchange(other.outgoing, {})),
      key_(other.key_),
      ssl_(std::move(other.ssl_)),
      records_(other.records_) {
  libssl->BIO_set_data(libssl->SSL_get_rbio(ssl()), this);
}

void TlsSession::Free::operator()(openssl::Ssl* ssl) const { libssl->SSL_free(ssl); }

openssl::Ssl* TlsSession::ssl() const {
  if (!ssl_) throw TlsError("TLS: the session has been handed on");
  return ssl_.get();
}

bool TlsSession::handshake() {
  missing_bytes_ = 0;
  if (libssl->SSL_do_handshake(ssl()) != 1) {
    if (!missing_bytes_) throw_tls_error();
    return false;
  }
  if (!libssl->SSL_session_reused(ssl())) throw TlsError("TLS: the job's key was not used");
  return true;
}

// Each record has a cost, so short pieces share one. Long ones are encrypted from where they lie.
size_t TlsSession::encrypt(std::span<const Piece> pieces, size_t most) {
  std::array<std::byte, kRecordBytes> record;
  size_t taken = 0, filled = 0;
  for (Piece piece : pieces) {
    piece = piece.first(std::min(piece.size(), most - taken));
    taken += piece.size();
    while (!piece.empty()) {
      const Piece part = piece.first(std::min(piece.size(), kRecordBytes - filled));
      piece = piece.subspan(part.size());
      if (part.size() == kRecordBytes) {
        add_record(part);
        continue;
      }
      std::memcpy(record.data() + filled, part.data(), part.size());
      if ((filled += part.size()) < kRecordBytes) continue;
      add_record(record);
      filled = 0;
    }
  }
  if (filled) add_record(Piece(record).first(filled));
  return taken;
}

void TlsSession::add_record(Piece plaintext) {
  if (++records_ % kRecordsPerKey == 0 &&
      !libssl->SSL_key_update(ssl(), openssl::SSL_KEY_UPDATE_NOT_REQUESTED)) {
    throw_tls_error();
  }
  size_t written;
  if (!libssl->SSL_write_ex(ssl(), plaintext.data(), plaintext.size(), &written)) throw_tls_error();
}

size_t TlsSession::decrypt(std::span<std::byte> into) {
  missing_bytes_ = 0;
  size_t bytes;
  if (libssl->SSL_read_ex(ssl(), into.data(), into.size(), &bytes)) return bytes;
  if (!missing_bytes_) throw_tls_error();
  return 0;
}

bool TlsSession::has_unread() const { return !incoming.empty() || libssl->SSL_pending(ssl()) > 0; }

}  // namespace plait
