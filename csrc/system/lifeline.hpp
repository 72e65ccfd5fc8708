// A pipe that hangs up when its process ends, since no other process ever has its writing end.
#pragma once

#include <fcntl.h>
#include <pthread.h>

#include <mutex>
#include <set>

#include "core/os/system.hpp"

namespace plait {

class Lifeline {
 public:
  Lifeline() {
    // Not Python's hook, which a library's own call of fork() would go past.
    [[maybe_unused]] static const int hooked =
        pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); }, drop_in_child);
    const std::lock_guard lock(mutex_);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) throw_errno("cannot make a pipe");
    reader_ = Descriptor(ends[0], "");
    writer_ = Descriptor(ends[1], "");
    all_.insert(this);
  }
  ~Lifeline() { close(); }

  int reader() const { return reader_.get(); }

  void close() {
    const std::lock_guard lock(mutex_);
    all_.erase(this);
    drop();
  }

 private:
  void drop() {
    reader_.reset();
    writer_.reset();
  }

  static void drop_in_child() {
    for (Lifeline* each : all_) each->drop();
    mutex_.unlock();
  }

  static inline std::mutex mutex_;
  // Never destroyed: a thread may fork while the process exits.
  static inline std::set<Lifeline*>& all_ = *new std::set<Lifeline*>;
  Descriptor reader_, writer_;
};

}  // namespace plait
