#include "core/collective/mover.hpp"

#include <algorithm>

namespace plait {

// Less than this for a thread does not pay for handing it over.
constexpr size_t kShareBytes = 32 << 10;

Mover::Mover(Group& group, Router& router, std::mutex& router_mutex, ThreadPool& pool)
    : group_(group),
      router_(router),
      router_mutex_(router_mutex),
      pool_(pool),
      bases_(group.size() * size_t(Base::count)) {
  const bool is_pair = group.size() == 2 && !group.spans_hosts();
  for (size_t rank = 0; rank < group.size(); ++rank) {
    if (!group.is_local(rank)) continue;
    const Region& region = group.members[rank].region;
    for (size_t phase = 0; phase < kPhases; ++phase) {
      const auto base = [&](Base it) -> auto& { return bases_[Address(rank, it, 0).base][phase]; };
      base(Base::staging) = base(Base::traded_staging) = base(Base::tiny_slot) =
          region.staging(phase);
      if (!is_pair) continue;
      base(Base::traded_staging) = group.members[rank ^ (phase / 2)].region.staging(phase);
      // Between two ranks the first slot is announced by the first flag.
      base(Base::tiny_slot) = region.flag(phase, 0).payload;
    }
  }
}

inline std::span<const Operand> Mover::operands_of(const Step& step) const {
  return binding_->program->operands_of(step);
}

void Mover::move(const Step& step, ThreadState& thread, bool has_pool, bool has_next_round) {
  const auto [offset, bytes] = binding_->extent(step.block, step.chunk, round_);
  if (bytes < kLargeBytes) deferred_.finish();
  if (bytes == 0) return;
  const auto operands = operands_of(step);
  if (thread.pointers.size() < operands.size()) thread.pointers.resize(operands.size());
  std::byte** const sources = thread.pointers.data();
  std::byte** const destinations = sources + step.sources;
  std::byte** end = sources;
  for (const Operand& operand : operands) {
    // The proof allows another host's memory only for scratch that is being written.
    if (group_.is_local(operand.rank)) *end++ = locate(binding_->address(step, operand, offset));
  }
  const bool is_for_remote = end != sources + operands.size();
  if (is_for_remote && end == destinations && step.kind == StepKind::reduce) {
    if (thread.bounce_buffer.size() < bytes) thread.bounce_buffer.resize(bytes);
    *end++ = thread.bounce_buffer.data();
  }
  if (end != destinations) {
    const Call& call = *invocation_->call;
    const Operands local{sources,      step.sources,
                         destinations, size_t(end - destinations),
                         bytes,        step.completes ? call.divisor : 1};
    if (bytes < kLargeBytes) {
      (step.kind == StepKind::copy ? copy_kernel : call.kernel)(local);
    } else {
      move_large(step, local, thread, has_pool, has_next_round);
    }
  }
  if (is_for_remote) write_to_other_hosts(step, {end[-1], bytes}, thread);
}

[[gnu::noinline]] void Mover::move_large(const Step& step, Operands operands, ThreadState& thread,
                                         bool has_pool, bool has_next_round) {
  const bool copies = step.kind == StepKind::copy;
  const Kernel kernel = copies ? copy_kernel : invocation_->call->kernel;
  // What is about to be sent to another host should stay in the caches.
  if (!group_.spans_hosts() && !binding_->has_windows)
    operands.non_temporal = non_temporal_destinations(step);
  if (has_pool && operands.bytes >= 2 * kShareBytes) return share_out(kernel, operands);
  if (deferred_ && deferred_.finish_with(operands)) return;
  if (copies && step.destinations == 1 && operands.sources[0] != operands.destinations[0]) {
    const bool fills_slot = operands_of(step).back().space == Space::scratch;
    if (fills_slot && !binding_->program->geometry.swaps_staging) {
      return thread.adaptive_copy.copy(operands.destinations[0], operands.sources[0],
                                       operands.bytes);
    }
    if (!fills_slot && has_next_round && may_defer(step)) return deferred_.defer(operands);
  }
  kernel(operands);
}

uint64_t Mover::non_temporal_destinations(const Step& step) const {
  const auto [input, output] = invocation_->arrays;
  const auto [input_bytes, output_bytes] = invocation_->bytes;
  const bool in_place = input < output + output_bytes && output < input + input_bytes;
  // What a reduction overwrites it has just read, so that is cached anyway.
  if (in_place && invocation_->call->kernel != copy_kernel) return 0;
  const size_t bytes = in_place ? std::max(input_bytes, output_bytes) : input_bytes + output_bytes;
  if (!outgrows_caches(bytes * group_.size())) return 0;
  uint64_t non_temporal = 0, bit = 1;
  for (const Operand& destination : operands_of(step).subspan(step.sources)) {
    if (destination.space == Space::output) non_temporal |= bit;
    bit <<= 1;
  }
  return non_temporal;
}

// Whether this is the round's last step, and the very next one will be a copy on this thread.
bool Mover::may_defer(const Step& step) const {
  const Program& program = *binding_->program;
  return &step == &program.steps.back() && program.steps.front().kind == StepKind::copy &&
         program.stream_ends.size() == 1 && pool_.size() == 1 && !binding_->has_windows &&
         !group_.spans_hosts();
}

void Mover::share_out(Kernel kernel, const Operands& whole) {
  const size_t shares = std::min(pool_.size(), whole.bytes / kShareBytes);
  const size_t each = round_up(divide_up(whole.bytes, shares), kCacheLine);
  pool_.run(shares, [&](size_t share) {
    thread_local std::vector<std::byte*> pointers;
    const size_t start = std::min(share * each, whole.bytes);
    pointers.assign(whole.destinations - whole.source_count,
                    whole.destinations + whole.destination_count);
    for (std::byte*& pointer : pointers) pointer += start;
    kernel({pointers.data(), whole.source_count, pointers.data() + whole.source_count,
            whole.destination_count, std::min(each, whole.bytes - start), whole.divisor,
            whole.non_temporal});
  });
}

[[gnu::noinline]] void Mover::write_to_other_hosts(const Step& step, Piece data,
                                                   ThreadState& thread) {
  const std::lock_guard lock(router_mutex_);
  for (const auto [rank, space, index] : operands_of(step).subspan(step.sources)) {
    if (group_.is_local(rank)) continue;
    router_.transport().put(
        rank, phase_ % 2 * group_.layout.half_bytes + index * binding_->chunk_bytes, data);
    thread.written_to.push_back(rank);
  }
}

}  // namespace plait
