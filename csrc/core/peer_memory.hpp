// Reading another rank's private memory, where the kernel permits it.
#pragma once

#include <sys/uio.h>

#include <atomic>
#include <span>

#include "core/system.hpp"

namespace plait {

// In shared memory. A process id may mean another process in the reader's namespace, so every read
// also fetches a word whose value the owner has published.
class MemoryKey {
 public:
  void publish() {
    static const uint64_t mark = uint64_t(Clock::now().time_since_epoch().count()) | 1;
    mark_.store(mark, std::memory_order_relaxed);
    mark_at_.store(reinterpret_cast<uintptr_t>(&mark), std::memory_order_relaxed);
    pid_.store(getpid(), std::memory_order_release);
  }

  // Returns false if it is not permitted, or the owner has gone. `into` is then undefined.
  bool read(uintptr_t from, std::span<std::byte> into) const {
    const pid_t pid = pid_.load(std::memory_order_acquire);
    uint64_t mark = 0;
    const iovec local[] = {{&mark, sizeof mark}, {into.data(), into.size()}};
    const iovec remote[] = {{reinterpret_cast<void*>(mark_at_.load()), sizeof mark},
                            {reinterpret_cast<void*>(from), into.size()}};
    return process_vm_readv(pid, local, 2, remote, 2, 0) == ssize_t(sizeof mark + into.size()) &&
           mark == mark_.load();
  }

 private:
  std::atomic<pid_t> pid_;
  std::atomic<uint64_t> mark_, mark_at_;
};

}  // namespace plait
