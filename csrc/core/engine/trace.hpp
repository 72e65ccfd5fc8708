// A trace: a ring of one rank's latest calls and waits, in a file that outlives a crash.
//
// Python writes the file's first page, which says whose trace it is. Then come the Header and the
// ring. src/plait/_trace reads them.
#pragma once

#include <cstdint>

#include "core/os/mapping.hpp"

namespace plait {

class Trace {
 public:
  static constexpr size_t kHeaderAt = 4096, kRingAt = 8192;

  // A blocking call is one event. An asynchronous one is its start, and each wait for it.
  enum class Phase : uint8_t { call, start, wait };

  struct Event {
    uint64_t begin, end;  // in ticks
    int64_t number;       // a collective's sequence number, or a message's tag
    uint64_t bytes;
    int32_t peer;  // or the root; -1 for none or any
    uint8_t operation;
    Phase phase;
  };

  Trace(int fd, size_t events)
      : file_(fd, 0, kRingAt + events * sizeof(Event)),
        header_(*reinterpret_cast<Header*>(file_.data() + kHeaderAt)),
        ring_(reinterpret_cast<Event*>(file_.data() + kRingAt)),
        mask_(events - 1) {
    header_.first = header_.last = sample();
  }

  // The processor's own counter, which takes a third of the time of the system's clock.
  static uint64_t ticks() {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return Clock::now().time_since_epoch().count();
#endif
  }

  void add(const Event& event) {
    ring_[header_.events++ & mask_] = event;
    // The span between the samples doubles, so it always covers half of the trace.
    const uint64_t first = header_.first.ticks;
    if (event.end - first > 2 * (header_.last.ticks - first)) header_.last = sample();
  }

 private:
  struct Sample {
    uint64_t ticks, nanoseconds;  // since 1970
  };
  struct Header {
    uint64_t events;  // that have been added; the ring holds the latest
    Sample first, last;
  };

  static Sample sample() {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return {ticks(), uint64_t(std::chrono::nanoseconds(now).count())};
  }

  Mapping file_;
  Header& header_;
  Event* const ring_;
  const size_t mask_;  // the number of events is a power of two
};

}  // namespace plait
