// The shared memory of one communicator on one host: a region per rank, all laid out alike.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/os/system.hpp"

namespace plait {

using Word = std::atomic<uint64_t>;
static_assert(Word::is_always_lock_free);

struct Signal {
  uint64_t stamp;      // the round, and how many signals the channel has had in that round
  uint64_t signature;  // of the call, with its sequence number
  uint32_t rounds;     // the most that any rank is known to need for this call
  uint32_t shape;      // the digest of the arrays' shape; 0 while only flat ones are known
  uint64_t sent;       // elements that the signaller has for the waiter, where only the pair knows
  uint64_t expected;   // and those that it expects from the waiter
};

// The receiving end of a channel: its latest signal.
struct alignas(kCacheLine) Flag {
  void raise(const Signal& signal) {
    signature.store(signal.signature, std::memory_order_relaxed);
    rounds.store(signal.rounds, std::memory_order_relaxed);
    shape.store(signal.shape, std::memory_order_relaxed);
    sent.store(signal.sent, std::memory_order_relaxed);
    expected.store(signal.expected, std::memory_order_relaxed);
    stamp.store(signal.stamp, std::memory_order_release);
  }

  Word stamp, signature;
  std::atomic<uint32_t> rounds, shape;
  Word sent, expected;
  std::byte payload[24];  // the rest of the line; see Mover::move
};

// What a rank passed to one call: for peers that look for its arrays, and for error messages.
class alignas(kCacheLine) CallRecord {
 public:
  static constexpr size_t kTextBytes = 448;

  struct Text {
    Text() = default;
    explicit Text(std::string_view description);

    // After the words have been written.
    void renew(size_t length) {
      static Word texts = 0;
      id = texts.fetch_add(1, std::memory_order_relaxed) + 1, bytes = length;
    }

    uint64_t id = 0;  // no other text of this process has it
    size_t bytes = 0;
    std::array<uint64_t, kTextBytes / 8> words{};
  };

  struct Contents {
    uint64_t signature;
    std::array<uint64_t, 2> heap_offsets;  // of the input and the output
  };

  void write(uint64_t sequence, const Contents& contents, const Text& text);

  // Empty unless this records that very call.
  std::optional<Contents> read(uint64_t sequence, std::string* text = nullptr) const;

 private:
  Word sequence_, signature_, input_, output_, text_id_, text_bytes_;
  std::array<Word, kTextBytes / 8> text_;
};

enum class State : uint32_t { open, closing, closed, failed };

struct Status {
  static constexpr size_t kRecords = 8;
  static constexpr size_t kReasonBytes = 4000;

  alignas(kCacheLine) std::atomic<State> state;
  std::atomic<bool> alarm;  // some peer has failed
  uint32_t reason_bytes;  // this and the reason are written once, before the state becomes `failed`
  alignas(kCacheLine) Word entered;  // sequence numbers, from 1
  Word finished;
  Word waited_at, waited_for;  // when its wait last came up for air, and the rank it was for
  Word flowed_at;              // when that wait was last for bytes on a slow link
  std::array<CallRecord, kRecords> records;
  char reason[kReasonBytes];  // last, so that a brief communicator touches only one page of this

  CallRecord& record(uint64_t sequence) { return records[sequence % kRecords]; }
};

struct PipeCounters {
  alignas(kCacheLine) Word written;
  alignas(kCacheLine) Word read;
  alignas(kCacheLine) Word returned_cells;  // a bit for each, from the reader to the writer
};

struct Layout {
  size_t ranks;       // on this host
  size_t flags;       // per half
  size_t half_bytes;  // staging has two halves, which rounds use in turn
  size_t pipe_bytes;  // of each sender's ring, and as many again of cells; a power of two

  size_t flags_at() const { return sizeof(Status); }
  size_t counters_at() const { return flags_at() + 2 * flags * sizeof(Flag); }
  size_t staging_at() const { return round_up(counters_at() + ranks * sizeof(PipeCounters), 4096); }
  size_t pipes_at() const { return staging_at() + 2 * half_bytes; }
  size_t region_bytes() const { return round_up(pipes_at() + 2 * ranks * pipe_bytes, page_size()); }
  size_t bytes() const { return ranks * region_bytes(); }
};

// A view of one rank's region. A new file is all zeros, which is every part's initial state.
class Region {
 public:
  Region() = default;
  Region(std::byte* base, const Layout& layout)
      : status_(reinterpret_cast<Status*>(base)),
        counters_(reinterpret_cast<PipeCounters*>(base + layout.counters_at())),
        pipes_(base + layout.pipes_at()),
        pipe_bytes_(layout.pipe_bytes) {
    for (size_t half = 0; half < 2; ++half) {
      flags_[half] = reinterpret_cast<Flag*>(base + layout.flags_at()) + half * layout.flags;
      staging_[half] = base + layout.staging_at() + half * layout.half_bytes;
    }
  }

  Status& status() const { return *status_; }
  Flag& flag(uint64_t epoch, size_t index) const { return flags_[epoch % 2][index]; }
  std::byte* staging(uint64_t epoch) const { return staging_[epoch % 2]; }
  PipeCounters& pipe_counters(size_t sender) const { return counters_[sender]; }
  std::byte* pipe(size_t sender) const { return pipes_ + 2 * sender * pipe_bytes_; }

 private:
  Status* status_ = nullptr;
  Flag* flags_[2] = {};
  std::byte* staging_[2] = {};
  PipeCounters* counters_ = nullptr;
  std::byte* pipes_ = nullptr;
  size_t pipe_bytes_ = 0;
};

}  // namespace plait
