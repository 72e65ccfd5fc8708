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

// A shared mapping of part of a file. It does not need the descriptor to stay open.
class Mapping {
 public:
  Mapping() = default;
  Mapping(int fd, size_t offset, size_t size) : size_(size) {
    void* at = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, off_t(offset));
    if (at == MAP_FAILED) throw_errno("cannot map shared memory");
    data_ = static_cast<std::byte*>(at);
  }
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping() {
    if (data_) munmap(data_, size_);
  }

  // Covers at least `size` bytes afterwards, perhaps at another address.
  void grow(size_t size) {
    if (size <= size_) return;
    size = round_up(size, page_size());
    void* at = mremap(data_, size_, size, MREMAP_MAYMOVE);
    if (at == MAP_FAILED) throw_errno("cannot map a peer's shared array");
    data_ = static_cast<std::byte*>(at);
    size_ = size;
  }

  // Another mapping of the same file, of which this must map the start.
  Mapping duplicate(size_t offset, size_t size) const {
    void* at = mremap(data_, 0, offset + size, MREMAP_MAYMOVE);
    if (at == MAP_FAILED) throw_errno("cannot map shared memory");
    if (offset) munmap(at, offset);
    Mapping mapping;
    mapping.data_ = static_cast<std::byte*>(at) + offset;
    mapping.size_ = size;
    return mapping;
  }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace plait
