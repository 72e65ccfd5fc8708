#include "core/executor.hpp"

#include <algorithm>
#include <stdexcept>

namespace plait {

using enum std::memory_order;

// Less than this for a thread does not pay for handing it over.
constexpr size_t kShareBytes = 32 << 10;

void Executor::check(const Call& call, const Layout& layout, size_t rank, size_t ranks,
                     std::array<size_t, 2> array_bytes) {
  bool fits = call.sent.size() == call.expected.size() &&
              (call.sent.empty() || call.sent.size() == ranks) &&
              (!call.direct || ranks == layout.ranks);
  for (const auto* binding : {&call.staged, &call.direct}) {
    if (!*binding) continue;
    const Program& program = *(*binding)->program;
    fits &= program.ranks <= ranks && program.flags <= layout.flags &&
            program.slots * (*binding)->chunk_bytes <= layout.half_bytes;
    if (rank < program.ranks) {
      const auto [input, output] = (*binding)->reach[rank];
      fits &= input <= array_bytes[0] && output <= array_bytes[1];
    }
  }
  if (!fits) throw std::invalid_argument("the call does not fit its arrays or its communicator");
}

void Executor::start(const Invocation& invocation) {
  const Call& call = *invocation.call;
  invocation_ = &invocation;
  binding_ = nullptr;
  round_ = records_read_ = 0;
  // An odd multiplier, so equal calls with different numbers never have equal signatures.
  signature_ = call.signature + ++sequence_ * 0x9e3779b97f4a7c15;
  arrays_[group_.rank] = invocation.arrays;
  streams_output_ = should_stream_output();

  Status& status = group_.own().status();
  status.record(sequence_).write(sequence_, {signature_, invocation.heap_offsets}, call.text,
                                 call.text_bytes);
  status.entered.store(sequence_, release);
  if (call.direct) group_.ring_all();  // a peer may be waiting for this record
}

bool Executor::should_stream_output() const {
  const auto [input, output] = invocation_->arrays;
  const auto [input_bytes, output_bytes] = invocation_->bytes;
  const bool in_place = input < output + output_bytes && output < input + input_bytes;
  // What a reduction overwrites it has just read, so that is cached anyway.
  if (in_place && invocation_->call->kernel != copy_kernel) return false;
  const size_t bytes = in_place ? std::max(input_bytes, output_bytes) : input_bytes + output_bytes;
  return outgrows_caches(bytes * group_.layout.ranks);
}

Executor::Result Executor::advance() {
  bool moved = false;
  if (invocation_->call->staged) {
    if (disagreement_) return Result::blocked;
    if (!binding_) {
      if (!choose_binding()) return Result::blocked;
      rounds_.store(binding_->rounds, relaxed);
      start_round();
    }
    while (run_streams()) {
      moved = true;
      if (cursors_.size() == 1) break;
    }
    if (!has_run_all_steps() || (group_.spans_hosts() && !links_.collectives_sent())) {
      return moved ? Result::moved : Result::blocked;
    }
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
  const auto& needs = invocation_->call->direct_needs;
  return !(needs[0] && heap_offsets[0] == kPrivate) && !(needs[1] && heap_offsets[1] == kPrivate);
}

// A rank with private arrays starts the staged plan at once. The others read the ranks' records,
// and follow it at the first private one. A record stays while it may be needed, because its
// writer cannot finish the call before the reader has begun to signal.
bool Executor::choose_binding() {
  const Call& call = *invocation_->call;
  if (!call.direct || !has_arrays_for_direct(invocation_->heap_offsets)) {
    binding_ = &*call.staged;
    return true;
  }
  for (size_t& peer = records_read_; peer < group_.size(); ++peer) {
    if (peer == group_.rank) continue;
    const auto record = group_.status(peer).record(sequence_).read(sequence_);
    if (!record) return false;
    if (record->signature != signature_) return disagree({.peer = peer});
    const auto& offsets = record->heap_offsets;
    if (!has_arrays_for_direct(offsets)) {
      binding_ = &*call.staged;
      return true;
    }
    if (peer >= call.direct->reach.size()) continue;
    const auto& reach = call.direct->reach[peer];
    std::byte* heap =
        group_.members[peer].heap.reach(std::max(offsets[0] + reach[0], offsets[1] + reach[1]));
    arrays_[peer] = {heap + offsets[0], heap + offsets[1]};
  }
  binding_ = &*call.direct;
  return true;
}

void Executor::start_round() {
  const Program& program = *binding_->program;
  cursors_.resize(program.stream_ends.size());
  for (size_t stream = 0; stream < cursors_.size(); ++stream) {
    cursors_[stream] = stream ? program.stream_ends[stream - 1] : 0;
  }
  counters_.assign(program.counters, 0);
}

bool Executor::has_run_all_steps() const {
  const auto& ends = binding_->program->stream_ends;
  for (size_t stream = 0; stream < ends.size(); ++stream) {
    if (cursors_[stream] != ends[stream]) return false;
  }
  return true;
}

bool Executor::run_streams() {
  const Program& program = *binding_->program;
  const bool has_crew = crew_.size() > 1;
  if (!has_crew && cursors_.size() == 1) return run_stream(0, lanes_[0], Pace::alone);
  bool moved = false;
  ready_.clear();
  for (size_t stream = 0; stream < cursors_.size(); ++stream) {
    moved |= run_stream(stream, lanes_[0], has_crew ? Pace::until_data : Pace::alone);
    const uint32_t at = cursors_[stream];
    if (has_crew && at < program.stream_ends[stream] && program.steps[at].sources) {
      ready_.push_back(stream);
    }
  }
  if (ready_.empty()) return moved;
  if (disagreed_.load(relaxed)) return false;
  if (ready_.size() == 1) return run_stream(ready_[0], lanes_[0], Pace::alone);
  if (lanes_.size() < ready_.size()) lanes_.resize(ready_.size());
  crew_.run(ready_.size(),
            [&](size_t job) { run_stream(ready_[job], lanes_[job], Pace::beside_others); });
  return true;
}

bool Executor::run_stream(size_t stream, Lane& lane, Pace pace) {
  const Program& program = *binding_->program;
  const uint32_t first = cursors_[stream], end = program.stream_ends[stream];
  uint32_t at = first;
  for (; at < end; ++at) {
    const Step& step = program.steps[at];
    if (step.kind == StepKind::signal) {
      signal(step, lane);
    } else if (step.kind == StepKind::wait) {
      if (!try_wait(step)) break;
    } else if (pace == Pace::until_data || disagreed_.load(relaxed) || crew_.cancelled()) {
      break;
    } else {
      ring_signalled(lane);
      move_data(step, lane, pace);
    }
  }
  ring_signalled(lane);
  cursors_[stream] = at;
  return at != first;
}

void Executor::move_data(const Step& step, Lane& lane, Pace pace) {
  const Binding& binding = *binding_;
  const auto [offset, bytes] = binding.extent(step.block, step.chunk, round_);
  if (bytes == 0) return held_.finish();
  const std::span operands(binding.program->operands.data() + step.first_operand,
                           step.sources + step.destinations);
  auto& pointers = lane.pointers;
  pointers.clear();
  uint64_t streamed = 0;
  for (const auto [rank, space, index] : operands) {
    if (!group_.is_near(rank)) continue;  // the proof allows that only for scratch being written
    const size_t destination = pointers.size() - step.sources;  // wraps for a source
    if (streams_output_ && space == Space::output && destination < 64) {
      streamed |= uint64_t(1) << destination;
    }
    pointers.push_back(space == Space::scratch
                           ? slot(rank, index, binding.block_bytes[step.block])
                           : arrays_[rank][size_t(space)] + binding.place_offsets[index] + offset);
  }
  const bool goes_far = pointers.size() < operands.size();
  if (pointers.size() == step.sources && step.kind == StepKind::reduce) {
    if (lane.outbox.size() < bytes) lane.outbox.resize(bytes);
    pointers.push_back(lane.outbox.data());
  }
  if (const size_t destinations = pointers.size() - step.sources) {
    const Call& call = *invocation_->call;
    const Operands all{pointers.data(), step.sources, pointers.data() + step.sources,
                       destinations,    bytes,        step.completes ? call.divisor : 1,
                       streamed};
    if (pace == Pace::alone && crew_.size() > 1 && bytes >= 2 * kShareBytes) {
      share_out(step.kind == StepKind::copy ? copy_kernel : call.kernel, all);
    } else if (step.kind == StepKind::copy) {
      copy(step, all, lane);
    } else {
      call.kernel(all);
    }
  }
  if (!goes_far) return;
  const std::lock_guard lock(mutex_);
  for (const auto [rank, space, index] : operands.subspan(step.sources)) {
    if (group_.is_near(rank)) continue;
    links_.write(rank, epoch_ % 2 * group_.layout.half_bytes + index * binding.chunk_bytes,
                 {pointers.back(), bytes});
    lane.written_to.push_back(rank);
  }
}

// Where a unit of scratch lies in this round. Any rule will do that gives each unit bytes of its
// own in this round's half, and that all who use the unit apply alike: they know its block's size.
std::byte* Executor::slot(size_t rank, size_t index, size_t block_bytes) const {
  if (group_.size() == 2 && !group_.spans_hosts()) {
    // Between two ranks the first slot is announced by the first flag, so they travel as one line.
    if (index == 0 && block_bytes <= sizeof(Flag::payload)) {
      return group_.members[rank].region.flag(epoch_, 0).payload;
    }
    if (binding_->swaps_staging) rank ^= epoch_ >> 1 & 1;
  }
  return group_.members[rank].region.staging(epoch_) + index * binding_->chunk_bytes;
}

void Executor::copy(const Step& step, const Operands& operands, Lane& lane) {
  if (held_ && held_.finish_with(operands)) return;
  if (operands.bytes < Courier::kLeastBytes || step.destinations != 1 ||
      operands.sources[0] == operands.destinations[0]) {
    return copy_kernel(operands);
  }
  const bool fills_slot =
      binding_->program->operands[step.first_operand + 1].space == Space::scratch;
  if (fills_slot && !binding_->swaps_staging) {
    lane.courier.copy(operands.destinations[0], operands.sources[0], operands.bytes);
  } else if (!fills_slot && may_hold(step)) {
    held_.hold(operands);
  } else {
    copy_kernel(operands);
  }
}

// Whether this is the round's last step, and the very next one will be a copy on this thread.
bool Executor::may_hold(const Step& step) const {
  const Program& program = *binding_->program;
  return &step == &program.steps.back() && program.steps.front().kind == StepKind::copy &&
         program.stream_ends.size() == 1 && round_ + 1 < rounds_.load(relaxed) &&
         crew_.size() == 1 && !group_.spans_hosts();
}

void Executor::share_out(Kernel kernel, const Operands& whole) {
  const size_t shares = std::min(crew_.size(), whole.bytes / kShareBytes);
  const size_t each = round_up(divide_up(whole.bytes, shares), kCacheLine);
  crew_.run(shares, [&](size_t share) {
    thread_local std::vector<std::byte*> pointers;
    const size_t start = std::min(share * each, whole.bytes);
    pointers.assign(whole.destinations - whole.source_count,
                    whole.destinations + whole.destination_count);
    for (std::byte*& pointer : pointers) pointer += start;
    kernel({pointers.data(), whole.source_count, pointers.data() + whole.source_count,
            whole.destination_count, std::min(each, whole.bytes - start), whole.divisor,
            whole.streamed});
  });
}

void Executor::signal(const Step& step, Lane& lane) {
  const Call& call = *invocation_->call;
  const bool counted = !call.sent.empty();
  const Signal signal{epoch_ << Program::kCountBits | ++counters_[step.counter], signature_,
                      rounds_.load(relaxed), counted ? call.sent[step.peer] : 0,
                      counted ? call.expected[step.peer] : 0};
  if (!group_.is_near(step.peer)) {
    // It goes out with the writes before it. What it lets its receiver write here lands only after
    // this turn, and so after they are committed.
    const std::lock_guard lock(mutex_);
    links_.signal(step.peer, epoch_, step.flag, signal);
    lane.written_to.push_back(step.peer);
    return;
  }
  if (!lane.written_to.empty()) commit_writes(lane);
  group_.members[step.peer].region.flag(epoch_, step.flag).raise(signal);
  if (step.peer != group_.rank) lane.signalled.push_back(step.peer);
}

void Executor::commit_writes(Lane& lane) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t peer : lane.written_to) links_.to(peer).commit();
  lane.written_to.clear();
}

// One fence serves a whole run of signals.
void Executor::ring_signalled(Lane& lane) {
  if (!lane.written_to.empty()) commit_writes(lane);
  if (lane.signalled.empty()) return;
  Bell::fence();
  for (const uint32_t peer : lane.signalled) group_.members[peer].heap.bell().ring_after_fence();
  lane.signalled.clear();
}

bool Executor::try_wait(const Step& step) {
  uint32_t& waits = counters_[step.counter];
  if (waits >= step.initial) {
    const size_t peer = step.peer;
    const Flag& flag = group_.own().flag(epoch_, step.flag);
    // Wraps, and so is large, for the stamp of an earlier round.
    const uint64_t signals = flag.stamp.load(acquire) - (epoch_ << Program::kCountBits);
    if (signals >> Program::kCountBits || signals <= waits - step.initial) return false;
    if (flag.signature.load(relaxed) != signature_) return disagree({.peer = peer});
    if (const Call& call = *invocation_->call; !call.sent.empty()) {
      const uint64_t sent = flag.sent.load(relaxed), expected = flag.expected.load(relaxed);
      if (sent != call.expected[peer] || expected != call.sent[peer]) {
        return disagree({peer, true, sent, expected, call.sent[peer], call.expected[peer]});
      }
      // The plan synchronises, so after one round every rank knows the largest number.
      const size_t theirs = flag.rounds.load(relaxed);
      for (size_t known = rounds_;
           known < theirs && !rounds_.compare_exchange_weak(known, theirs);) {
      }
    }
  }
  ++waits;
  return true;
}

bool Executor::disagree(const Disagreement& disagreement) {
  const std::lock_guard lock(mutex_);
  if (!disagreed_.exchange(true)) disagreement_ = disagreement;
  return false;
}

std::vector<size_t> Executor::awaited() const {
  if (!binding_) return {records_read_};
  std::vector<size_t> peers;
  const Program& program = *binding_->program;
  for (size_t stream = 0; stream < cursors_.size(); ++stream) {
    if (cursors_[stream] == program.stream_ends[stream]) continue;
    const Step& step = program.steps[cursors_[stream]];
    if (step.kind == StepKind::wait && step.peer != group_.rank) peers.push_back(step.peer);
  }
  return peers;
}

}  // namespace plait
