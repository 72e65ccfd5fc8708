// A trace: a ring of one rank's latest calls and waits, in a file that outlives a crash.
//
// Python writes the file's first page, which says whose trace it is. Then come the Header and the
// ring. src/plait/_trace reads them.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/os/mapping.hpp"

namespace plait {

class Trace {
 public:
  static constexpr size_t kHeaderAt = 8192, kRingAt = 12288;

  // An operation's events, one for each message, are added before it starts, so that a rank that
  // hangs or dies leaves them behind. A wait for an asynchronous one is added once it is over.
  enum class Phase : uint8_t { call, start, wait };
  enum Flag : uint8_t { kSameOperation = 1, kAnyTag = 2, kCancelled = 4 };

  struct Event {
    uint64_t begin, end;  // in ticks; the end is 0 until the program has seen it
    int64_t number;  // a collective's sequence number, a message's tag, or the event waited for
    uint64_t bytes;
    int32_t peer;  // or the root; -1 for none or any
    uint8_t operation;
    Phase phase;
    uint8_t flags;
  };
  static_assert(sizeof(Event) == 40);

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

  uint64_t events() const { return header_.events; }

  void add(const Event& event) {
    ring_[header_.events & mask_] = event;
    std::atomic_signal_fence(std::memory_order_release);  // a kill leaves no half event counted
    ++header_.events;
    cover(event.begin);
  }

  // Null if it has been overwritten.
  Event* find(uint64_t index) {
    return header_.events - index <= mask_ ? &ring_[index & mask_] : nullptr;
  }

  uint64_t now() { return cover(ticks()); }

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

  // The span between the samples doubles, so it always covers half of the trace.
  uint64_t cover(uint64_t time) {
    if (time + header_.first.ticks > 2 * header_.last.ticks) header_.last = sample();
    return time;
  }

  Mapping file_;
  Header& header_;
  Event* const ring_;
  const size_t mask_;  // the number of events is a power of two
};

}  // namespace plait
