#include "core/executor.hpp"

#include <algorithm>
#include <stdexcept>

namespace plait {

using enum std::memory_order;

void Executor::check(const Call& call, const Layout& layout, size_t rank,
                     std::array<size_t, 2> array_bytes) {
  bool fits = call.sent.size() == call.expected.size() &&
              (call.sent.empty() || call.sent.size() == layout.ranks);
  for (const auto* binding : {&call.staged, &call.direct}) {
    if (!*binding) continue;
    const Program& program = *(*binding)->program;
    fits &= program.ranks <= layout.ranks && program.flags <= layout.flags &&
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

  Status& status = group_.own().status();
  status.record(sequence_).write(sequence_, {signature_, invocation.heap_offsets}, call.text,
                                 call.text_bytes);
  status.entered.store(sequence_, release);
  if (call.direct) group_.ring_all();  // a peer may be waiting for this record
}

Executor::Result Executor::advance() {
  bool moved = false;
  if (invocation_->call->staged) {
    if (disagreement_) return Result::blocked;
    if (!binding_) {
      if (!choose_binding()) return Result::blocked;
      rounds_ = binding_->rounds;
      start_round();
    }
    const auto& ends = binding_->program->stream_ends;
    for (bool again = true; again; again &= ends.size() > 1) {
      again = false;
      for (size_t stream = 0; stream < ends.size(); ++stream) again |= run_stream(stream);
      moved |= again;
    }
    if (cursors_ != ends) return moved ? Result::moved : Result::blocked;
    ++epoch_;
    if (++round_ < rounds_) {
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
    if (record->signature != signature_) {
      disagreement_ = Disagreement{peer, false, 0, 0, 0, 0};
      return false;
    }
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
  if (pointers_.size() < program.fan) pointers_.resize(program.fan);
}

bool Executor::run_stream(size_t stream) {
  const Program& program = *binding_->program;
  const uint32_t first = cursors_[stream], end = program.stream_ends[stream];
  uint32_t at = first;
  for (; at < end; ++at) {
    const Step& step = program.steps[at];
    if (step.kind == StepKind::signal) {
      signal(step);
      continue;
    }
    if (step.kind == StepKind::wait) {
      if (!try_wait(step)) break;
      continue;
    }
    ring_signalled();
    move_data(step);
  }
  ring_signalled();
  cursors_[stream] = at;
  return at != first;
}

void Executor::move_data(const Step& step) {
  const Binding& binding = *binding_;
  const auto [offset, bytes] = binding.extent(step.block, step.chunk, round_);
  if (bytes == 0) return;
  const Operand* operands = binding.program->operands.data() + step.first_operand;
  for (size_t i = 0; i < step.sources + step.destinations; ++i) {
    const auto [rank, space, index] = operands[i];
    pointers_[i] = space == Space::scratch
                       ? group_.members[rank].region.staging(epoch_) + index * binding.chunk_bytes
                       : arrays_[rank][size_t(space)] + binding.place_offsets[index] + offset;
  }
  const Call& call = *invocation_->call;
  const Kernel kernel = step.kind == StepKind::copy ? copy_kernel : call.kernel;
  kernel({pointers_.data(), step.sources, pointers_.data() + step.sources, step.destinations, bytes,
          step.completes ? call.divisor : 1});
}

void Executor::signal(const Step& step) {
  const Call& call = *invocation_->call;
  Flag& flag = group_.members[step.peer].region.flag(epoch_, step.flag);
  flag.signature.store(signature_, relaxed);
  if (!call.sent.empty()) {
    flag.rounds.store(rounds_, relaxed);
    flag.sent.store(call.sent[step.peer], relaxed);
    flag.expected.store(call.expected[step.peer], relaxed);
  }
  flag.stamp.store(epoch_ << Program::kCountBits | ++counters_[step.counter], release);
  if (step.peer != group_.rank) signalled_.push_back(step.peer);
}

// One fence serves a whole run of signals.
void Executor::ring_signalled() {
  if (signalled_.empty()) return;
  Bell::fence();
  for (const uint32_t peer : signalled_) group_.members[peer].heap.bell().ring_after_fence();
  signalled_.clear();
}

bool Executor::try_wait(const Step& step) {
  uint32_t& waits = counters_[step.counter];
  if (waits >= step.initial) {
    const Flag& flag = group_.own().flag(epoch_, step.flag);
    // Wraps, and so is large, for the stamp of an earlier round.
    const uint64_t signals = flag.stamp.load(acquire) - (epoch_ << Program::kCountBits);
    if (signals >> Program::kCountBits || signals <= waits - step.initial) return false;
    if (flag.signature.load(relaxed) != signature_) {
      disagreement_ = Disagreement{step.peer, false, 0, 0, 0, 0};
      return false;
    }
    if (const Call& call = *invocation_->call; !call.sent.empty()) {
      const uint64_t sent = flag.sent.load(relaxed), expected = flag.expected.load(relaxed);
      const size_t peer = step.peer;
      if (sent != call.expected[peer] || expected != call.sent[peer]) {
        disagreement_ =
            Disagreement{peer, true, sent, expected, call.sent[peer], call.expected[peer]};
        return false;
      }
      // The plan synchronises, so after one round every rank knows the largest number.
      rounds_ = std::max<size_t>(rounds_, flag.rounds.load(relaxed));
    }
  }
  ++waits;
  return true;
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
