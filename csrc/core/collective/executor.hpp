// Runs collective calls, one at a time. Nothing here blocks.
//
// Why scratch can be reused: rounds are numbered through all calls (the epoch), and round e uses
// half e % 2 of every rank's staging and flags. Every plan that runs is proved to synchronise: no
// rank leaves a round before all have entered it. So whoever is in round e + 2 has left e + 1,
// which all had entered, and nobody is still in round e.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "core/collective/bounce_buffer.hpp"
#include "core/collective/mover.hpp"

namespace plait {

// A peer's signal that does not belong to this rank's call.
struct CallMismatch {
  enum class In { signature, counts, shape };

  size_t peer;
  In in;
  uint64_t sent, expected;  // the peer's, in elements
  uint64_t own_sent, own_expected;
};

class Executor {
 public:
  enum class Result { blocked, moved, finished };

  Executor(Group& group, Router& router, size_t threads)
      : group_(group),
        router_(router),
        pool_(threads),
        mover_(group, router, mutex_, pool_),
        cursors_(1),
        threads_(1) {}

  void start(const Invocation& invocation);

  // Goes on until every stream is blocked, or to the end of the round. A resolved round looks up to
  // `polls` more times for what it lacks.
  Result advance(int polls = 0);

  // Calls `move`, which changes where the invocation's arrays are.
  void relocate(auto move) {
    mover_.finish_deferred();
    move();
    if (!binding_ || !binding_->has_windows) mover_.start(*invocation_);
  }

  uint64_t sequence() const { return sequence_; }
  const std::optional<CallMismatch>& call_mismatch() const { return call_mismatch_; }
  std::vector<size_t> awaited() const;

 private:
  enum class Pace { until_data, alone, beside_others };

  bool choose_binding();
  bool has_arrays_for_direct(const std::array<uint64_t, 2>& heap_offsets) const;
  void start_round();
  bool has_run_all_steps() const;
  bool run_streams();
  bool run_stream(size_t stream, ThreadState& thread, Pace pace);
  bool run_resolved_round(int polls);
  Signal signal_of(const Step& step, uint32_t earlier_signals) const;
  void signal(const Step& step, ThreadState& thread);
  bool has_arrived(const Step& step, uint32_t earlier_waits);
  bool agrees_on_counts(size_t peer, const Flag& flag);
  bool agrees_on_shape(size_t peer, uint32_t theirs);
  bool note_mismatch(const CallMismatch& call_mismatch);
  void commit_writes(ThreadState& thread);
  void publish(ThreadState& thread);
  void ring_signalled(ThreadState& thread);

  Group& group_;
  Router& router_;
  ThreadPool pool_;
  uint64_t sequence_ = 0, epoch_ = 0;

  const Invocation* invocation_ = nullptr;
  const Binding* binding_ = nullptr;
  const ResolvedRound* resolved_round_ = nullptr;  // while it is the round under way
  uint64_t signature_ = 0;
  size_t streams_ = 0, round_ = 0, records_read_ = 0;
  std::atomic<uint32_t> rounds_{0}, shape_{0};

  std::mutex mutex_;  // among streams on threads: for the links, and the mismatch
  std::optional<CallMismatch> call_mismatch_;
  std::atomic<bool> has_mismatch_{false};

  Mover mover_;
  BounceBuffer bounce_buffer_;
  // The proof orders all uses of one counter, whichever streams they are on.
  std::vector<uint32_t> cursors_, counters_, ready_;  // the first two may be longer than needed
  std::vector<ThreadState> threads_;
};

}  // namespace plait
