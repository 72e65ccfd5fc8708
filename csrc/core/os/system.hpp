// Thin owners of what the kernel hands out, and the clock.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <fstream>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

namespace plait {

using Clock = std::chrono::steady_clock;

constexpr size_t kCacheLine = 64;

constexpr size_t divide_up(size_t value, size_t by) { return (value + by - 1) / by; }
constexpr size_t round_up(size_t value, size_t to) { return divide_up(value, to) * to; }
inline size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// Not from sysconf, which on AMD's CPUs adds up caches that a core cannot use.
inline const size_t kLastCacheBytes = [] {
  size_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
  return (kibibytes ? kibibytes : 32 << 10) << 10;
}();

// Whether so many bytes in use at once push each other out of the last-level cache.
inline bool outgrows_caches(size_t bytes) { return bytes > kLastCacheBytes / 4 * 3; }

[[noreturn]] inline void throw_errno(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

// A named thread that takes no signal, so that Ctrl-C wakes the thread that can act on it.
inline std::thread start_thread(const std::string& name, auto body) {
  std::thread thread([body] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    body();
  });
  pthread_setname_np(thread.native_handle(), name.c_str());
  return thread;
}

class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(int fd, const char* failure) : fd_(fd) {
    if (fd < 0) throw_errno(failure);
  }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { reset(); }

  int get() const { return fd_; }
  void reset() {
    if (fd_ >= 0) close(std::exchange(fd_, -1));
  }

 private:
  int fd_ = -1;
};

}  // namespace plait
