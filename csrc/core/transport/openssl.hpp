// The part of OpenSSL's interface that Plait uses. It is the same from 1.1.1 on.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/os/library.hpp"

namespace plait::openssl {

struct Bio;
struct BioMethod;
struct Cipher;
struct Context;
struct Method;
struct Session;
struct Ssl;

constexpr int TLS1_3_VERSION = 0x0304;
constexpr int SSL_CTRL_SET_SESS_CACHE_MODE = 44, SSL_SESS_CACHE_OFF = 0;
constexpr int SSL_CTRL_SET_MIN_PROTO_VERSION = 123;
constexpr uint64_t SSL_OP_ALLOW_NO_DHE_KEX = 1 << 10, SSL_OP_ENABLE_MIDDLEBOX_COMPAT = 1 << 20;
constexpr int SSL_VERIFY_PEER = 1;
constexpr int SSL_KEY_UPDATE_NOT_REQUESTED = 0;
constexpr int BIO_TYPE_SOURCE_SINK = 0x400, BIO_CTRL_FLUSH = 11;
constexpr int BIO_FLAGS_READ = 1, BIO_FLAGS_SHOULD_RETRY = 8;

using UseSession = int(Ssl*, const void* digest, const uint8_t** id, size_t* id_bytes, Session**);
using FindSession = int(Ssl*, const uint8_t* id, size_t id_bytes, Session**);

struct Functions {
  Library library;
#define PLAIT_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__) = library[#name]
  PLAIT_FUNCTION(const Method*, TLS_method);
  PLAIT_FUNCTION(Context*, SSL_CTX_new, const Method*);
  PLAIT_FUNCTION(long, SSL_CTX_ctrl, Context*, int, long, void*);
  PLAIT_FUNCTION(uint64_t, SSL_CTX_clear_options, Context*, uint64_t);
  PLAIT_FUNCTION(int, SSL_set_ciphersuites, Ssl*, const char*);
  PLAIT_FUNCTION(int, SSL_CTX_set_num_tickets, Context*, size_t);
  PLAIT_FUNCTION(void, SSL_CTX_set_psk_use_session_callback, Context*, UseSession*);
  PLAIT_FUNCTION(void, SSL_CTX_set_psk_find_session_callback, Context*, FindSession*);
  PLAIT_FUNCTION(Ssl*, SSL_new, Context*);
  PLAIT_FUNCTION(void, SSL_free, Ssl*);
  PLAIT_FUNCTION(void, SSL_set_bio, Ssl*, Bio*, Bio*);
  PLAIT_FUNCTION(Bio*, SSL_get_rbio, const Ssl*);
  PLAIT_FUNCTION(void, SSL_set_verify, Ssl*, int, void*);
  PLAIT_FUNCTION(void, SSL_set_accept_state, Ssl*);
  PLAIT_FUNCTION(void, SSL_set_connect_state, Ssl*);
  PLAIT_FUNCTION(int, SSL_do_handshake, Ssl*);
  PLAIT_FUNCTION(int, SSL_session_reused, const Ssl*);
  PLAIT_FUNCTION(int, SSL_key_update, Ssl*, int);
  PLAIT_FUNCTION(int, SSL_read_ex, Ssl*, void*, size_t, size_t*);
  PLAIT_FUNCTION(int, SSL_write_ex, Ssl*, const void*, size_t, size_t*);
  PLAIT_FUNCTION(int, SSL_pending, const Ssl*);
  PLAIT_FUNCTION(const Cipher*, SSL_CIPHER_find, Ssl*, const uint8_t*);
  PLAIT_FUNCTION(Session*, SSL_SESSION_new);
  PLAIT_FUNCTION(void, SSL_SESSION_free, Session*);
  PLAIT_FUNCTION(int, SSL_SESSION_set1_master_key, Session*, const uint8_t*, size_t);
  PLAIT_FUNCTION(int, SSL_SESSION_set_cipher, Session*, const Cipher*);
  PLAIT_FUNCTION(int, SSL_SESSION_set_protocol_version, Session*, int);
  PLAIT_FUNCTION(BioMethod*, BIO_meth_new, int, const char*);
  PLAIT_FUNCTION(int, BIO_meth_set_read, BioMethod*, int (*)(Bio*, char*, int));
  PLAIT_FUNCTION(int, BIO_meth_set_write, BioMethod*, int (*)(Bio*, const char*, int));
  PLAIT_FUNCTION(int, BIO_meth_set_ctrl, BioMethod*, long (*)(Bio*, int, long, void*));
  PLAIT_FUNCTION(Bio*, BIO_new, const BioMethod*);
  PLAIT_FUNCTION(void, BIO_set_init, Bio*, int);
  PLAIT_FUNCTION(void, BIO_set_data, Bio*, void*);
  PLAIT_FUNCTION(void*, BIO_get_data, Bio*);
  PLAIT_FUNCTION(void, BIO_set_flags, Bio*, int);
  PLAIT_FUNCTION(void, BIO_clear_flags, Bio*, int);
  PLAIT_FUNCTION(unsigned long, ERR_peek_last_error);
  PLAIT_FUNCTION(const char*, ERR_reason_error_string, unsigned long);
  PLAIT_FUNCTION(void, ERR_clear_error);
#undef PLAIT_FUNCTION
};

}  // namespace plait::openssl
