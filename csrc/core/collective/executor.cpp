#include "core/collective/executor.hpp"

#include <algorithm>

namespace plait {

using enum std::memory_order;

void Executor::start(const Invocation& invocation) {
  const Call& call = *invocation.call;
  invocation_ = &invocation;
  binding_ = nullptr;
  round_ = records_read_ = 0;
  // An odd multiplier, so equal calls with different numbers never have equal signatures.
  signature_ = call.signature + ++sequence_ * 0x9e3779b97f4a7c15;
  shape_.store(call.shape, relaxed);
  mover_.start(invocation);

  Status& status = group_.own().status();
  status.record(sequence_).write(sequence_, {signature_, invocation.heap_offsets}, call.text);
  status.entered.store(sequence_, release);
  if (call.selection && call.selection->direct)
    group_.ring_all();  // a peer may be waiting for this record
}

Executor::Result Executor::advance(int polls) {
  if (invocation_->call->selection) {
    if (call_mismatch_) return Result::blocked;
    if (!binding_) {
      if (!choose_binding()) return Result::blocked;
      rounds_.store(binding_->rounds, relaxed);
      start_round();
    }
    if (resolved_round_) {
      const uint32_t first = cursors_[0];
      if (!run_resolved_round(polls)) return cursors_[0] != first ? Result::moved : Result::blocked;
    } else {
      bool moved = false;
      while (run_streams()) {
        moved = true;
        if (streams_ == 1) break;
      }
      if (!has_run_all_steps() || (group_.spans_hosts() && !router_.transport().has_sent_all())) {
        return moved ? Result::moved : Result::blocked;
      }
    }
    if (binding_->has_windows) bounce_buffer_.store(*invocation_, round_);
    ++epoch_;
    if (++round_ < rounds_.load(relaxed)) {
      start_round();
      return Result::moved;
    }
  }
  group_.own().status().finished.store(sequence_, release);
  return Result::finished;
}

bool Executor::has_arrays_for_direct(const std::array<uint64_t, 2>& heap_offsets) const {
  const auto& needs = invocation_->call->selection->direct_needs;
  return !(needs[0] && heap_offsets[0] == kPrivate) && !(needs[1] && heap_offsets[1] == kPrivate);
}

// A rank with private arrays starts the staged plan at once. The others read the ranks' records,
// and follow it at the first private one. A record stays while it may be needed, because its
// writer cannot finish the call before the reader has begun to signal.
inline bool Executor::choose_binding() {
  const Call& call = *invocation_->call;
  if (!call.has_direct) {
    binding_ = &call.staged;
    return true;
  }
  for (size_t& peer = records_read_; peer < group_.size(); ++peer) {
    if (peer == group_.rank) continue;
    const auto record = group_.status(peer).record(sequence_).read(sequence_);
    if (!record) return false;
    if (record->signature != signature_) return note_mismatch({.peer = peer});
    const auto& offsets = record->heap_offsets;
    if (!has_arrays_for_direct(offsets)) {
      binding_ = &call.staged;
      return true;
    }
    if (peer >= call.direct.reach.size()) continue;
    const auto& reach = call.direct.reach[peer];
    std::byte* heap =
        group_.members[peer].heap.reach(std::max(offsets[0] + reach[0], offsets[1] + reach[1]));
    mover_.place_arrays(peer, {heap + offsets[0], heap + offsets[1]});
  }
  binding_ = &call.direct;
  return true;
}

inline void Executor::start_round() {
  mover_.start_round(*binding_, epoch_, round_);
  if (binding_->has_windows) {
    std::byte* const base = bounce_buffer_.load(*invocation_, round_);
    mover_.place_arrays(group_.rank, {base, base});
  }
  cursors_[0] = 0;
  streams_ = 1;
  const bool is_resolved = binding_->is_resolved && round_ == 0 && !group_.spans_hosts();
  resolved_round_ = is_resolved ? &binding_->resolved_round : nullptr;
  if (is_resolved) return;
  const Program& program = *binding_->program;
  streams_ = program.stream_ends.size();
  if (cursors_.size() < streams_) cursors_.resize(streams_);
  if (counters_.size() < program.counters) counters_.resize(program.counters);
  for (size_t stream = 1; stream < streams_; ++stream) {
    cursors_[stream] = program.stream_ends[stream - 1];
  }
  std::fill_n(counters_.begin(), program.counters, 0);
}

bool Executor::has_run_all_steps() const {
  const auto& ends = binding_->program->stream_ends;
  for (size_t stream = 0; stream < streams_; ++stream) {
    if (cursors_[stream] != ends[stream]) return false;
  }
  return true;
}

inline bool Executor::run_streams() {
  const Program& program = *binding_->program;
  const bool has_pool = pool_.size() > 1;
  if (!has_pool && streams_ == 1) return run_stream(0, threads_[0], Pace::alone);
  bool moved = false;
  ready_.clear();
  for (size_t stream = 0; stream < streams_; ++stream) {
    moved |= run_stream(stream, threads_[0], has_pool ? Pace::until_data : Pace::alone);
    const uint32_t at = cursors_[stream];
    if (has_pool && at < program.stream_ends[stream] && program.steps[at].sources) {
      ready_.push_back(stream);
    }
  }
  if (ready_.empty()) return moved;
  if (has_mismatch_.load(relaxed)) return false;
  if (ready_.size() == 1) return run_stream(ready_[0], threads_[0], Pace::alone);
  if (threads_.size() < ready_.size()) threads_.resize(ready_.size());
  pool_.run(ready_.size(),
            [&](size_t job) { run_stream(ready_[job], threads_[job], Pace::beside_others); });
  return true;
}

bool Executor::run_stream(size_t stream, ThreadState& thread, Pace pace) {
  const Program& program = *binding_->program;
  const uint32_t first = cursors_[stream], end = program.stream_ends[stream];
  uint32_t at = first;
  for (; at < end; ++at) {
    const Step& step = program.steps[at];
    if (step.kind == StepKind::signal) {
      signal(step, thread);
    } else if (step.kind == StepKind::wait) {
      if (!has_arrived(step, counters_[step.counter])) break;
      ++counters_[step.counter];
    } else if (pace == Pace::until_data || has_mismatch_.load(relaxed) || pool_.cancelled()) {
      break;
    } else {
      publish(thread);
      mover_.move(step, thread, pace == Pace::alone && pool_.size() > 1,
                  round_ + 1 < rounds_.load(relaxed));
    }
  }
  publish(thread);
  cursors_[stream] = at;
  return at != first;
}

// Returns whether it has reached the end. Sleepers are woken only afterwards, which is soon.
inline bool Executor::run_resolved_round(int polls) {
  const auto& steps = resolved_round_->steps;
  const ResolvedStep *const first = steps.data() + cursors_[0], *const end =
                                                                    steps.data() + steps.size();
  const ResolvedStep* step = first;
  while (step != end) {
    if (step->kind == StepKind::signal) {
      group_.members[step->peer]
          .region.flag(epoch_, step->flag)
          .raise(signal_of(*step, step->earlier_uses));
    } else if (step->kind != StepKind::wait) {
      mover_.move(*step, resolved_round_->addresses.data(), threads_[0]);
    } else if (!has_arrived(*step, step->earlier_uses)) {
      if (polls-- == 0 || call_mismatch_) break;
      cpu_pause();
      continue;
    }
    ++step;
  }
  if (step != first) Doorbell::fence();
  for (const Step& step : std::span(first, step)) {
    if (step.kind == StepKind::signal) group_.members[step.peer].heap.doorbell().ring_after_fence();
  }
  cursors_[0] = step - steps.data();
  return step == end;
}

inline Signal Executor::signal_of(const Step& step, uint32_t earlier_signals) const {
  const Call& call = *invocation_->call;
  Signal signal{epoch_ << Program::kCountBits | (earlier_signals + 1), signature_,
                rounds_.load(relaxed), shape_.load(relaxed)};
  if (call.sent.empty()) return signal;
  signal.sent = call.sent[step.peer];
  signal.expected = call.expected[step.peer];
  if (!call.block_shapes.empty()) signal.shape = call.block_shapes[step.peer];
  return signal;
}

inline void Executor::signal(const Step& step, ThreadState& thread) {
  const Signal signal = signal_of(step, counters_[step.counter]++);
  if (!group_.is_local(step.peer)) {
    // It goes out with the writes before it. What it lets its receiver write here lands only after
    // this turn, and so after they are committed.
    const std::lock_guard lock(mutex_);
    router_.transport().signal(step.peer, epoch_, step.flag, signal);
    thread.written_to.push_back(step.peer);
    return;
  }
  if (!thread.written_to.empty()) commit_writes(thread);
  group_.members[step.peer].region.flag(epoch_, step.flag).raise(signal);
  if (step.peer != group_.rank) thread.signalled.push_back(step.peer);
}

void Executor::commit_writes(ThreadState& thread) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t peer : thread.written_to) router_.transport().commit(peer);
  thread.written_to.clear();
}

inline void Executor::publish(ThreadState& thread) {
  if (!thread.written_to.empty()) commit_writes(thread);
  if (!thread.signalled.empty()) ring_signalled(thread);
}

// One fence serves a whole run of signals.
void Executor::ring_signalled(ThreadState& thread) {
  Doorbell::fence();
  for (const uint32_t peer : thread.signalled)
    group_.members[peer].heap.doorbell().ring_after_fence();
  thread.signalled.clear();
}

[[gnu::always_inline]] inline bool Executor::has_arrived(const Step& step, uint32_t earlier_waits) {
  if (earlier_waits < step.initial) return true;
  const Flag& flag = group_.own().flag(epoch_, step.flag);
  // Wraps, and so is large, for the stamp of an earlier round.
  const uint64_t signals = flag.stamp.load(acquire) - (epoch_ << Program::kCountBits);
  if (signals >> Program::kCountBits || signals <= earlier_waits - step.initial) return false;
  if (flag.signature.load(relaxed) != signature_) return note_mismatch({.peer = step.peer});
  if (!invocation_->call->sent.empty() && !agrees_on_counts(step.peer, flag)) return false;
  const uint32_t shape = flag.shape.load(relaxed);
  return !shape || agrees_on_shape(step.peer, shape);
}

// A rank with a flat array takes the first shape that it hears of, and passes it on. The plan
// synchronises, so no rank finishes while two others differ.
bool Executor::agrees_on_shape(size_t peer, uint32_t theirs) {
  const auto& block_shapes = invocation_->call->block_shapes;
  uint32_t own = block_shapes.empty() ? shape_.load(relaxed) : block_shapes[peer];
  if (!own && block_shapes.empty()) shape_.compare_exchange_strong(own, theirs, relaxed);
  return !own || own == theirs || note_mismatch({peer, CallMismatch::In::shape});
}

bool Executor::agrees_on_counts(size_t peer, const Flag& flag) {
  const Call& call = *invocation_->call;
  const uint64_t sent = flag.sent.load(relaxed), expected = flag.expected.load(relaxed);
  if (sent != call.expected[peer] || expected != call.sent[peer]) {
    return note_mismatch(
        {peer, CallMismatch::In::counts, sent, expected, call.sent[peer], call.expected[peer]});
  }
  // The plan synchronises, so after one round every rank knows the largest number.
  const uint32_t theirs = flag.rounds.load(relaxed);
  for (uint32_t known = rounds_; known < theirs && !rounds_.compare_exchange_weak(known, theirs);) {
  }
  return true;
}

bool Executor::note_mismatch(const CallMismatch& call_mismatch) {
  const std::lock_guard lock(mutex_);
  if (!has_mismatch_.exchange(true)) call_mismatch_ = call_mismatch;
  return false;
}

std::vector<size_t> Executor::awaited() const {
  if (!binding_) return {records_read_};
  std::vector<size_t> peers;
  const Program& program = *binding_->program;
  for (size_t stream = 0; stream < streams_; ++stream) {
    if (cursors_[stream] == program.stream_ends[stream]) continue;
    const Step& step = program.steps[cursors_[stream]];
    if (step.kind == StepKind::wait && step.peer != group_.rank) peers.push_back(step.peer);
  }
  return peers;
}

}  // namespace plait
