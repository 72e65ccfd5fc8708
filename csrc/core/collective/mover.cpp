#include "core/collective/mover.hpp"

#include <algorithm>

namespace plait {

// Less than this for a thread does not pay for handing it over.
constexpr size_t kShareBytes = 32 << 10;

Mover::Mover(Group& group, Links& links, std::mutex& links_mutex, Crew& crew)
    : group_(group),
      links_(links),
      links_mutex_(links_mutex),
      crew_(crew),
      bases_(group.size() * size_t(Base::count)) {
  const bool is_pair = group.size() == 2 && !group.spans_hosts();
  for (size_t rank = 0; rank < group.size(); ++rank) {
    if (!group.is_near(rank)) continue;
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

void Mover::move(const Step& step, Lane& lane, bool has_crew, bool has_next_round) {
  const auto [offset, bytes] = binding_->extent(step.block, step.chunk, round_);
  if (bytes < kLargeBytes) held_.finish();
  if (bytes == 0) return;
  const auto operands = operands_of(step);
  if (lane.pointers.size() < operands.size()) lane.pointers.resize(operands.size());
  std::byte** const sources = lane.pointers.data();
  std::byte** const destinations = sources + step.sources;
  std::byte** end = sources;
  for (const Operand& operand : operands) {
    // The proof allows another host's memory only for scratch that is being written.
    if (group_.is_near(operand.rank)) *end++ = locate(binding_->address(step, operand, offset));
  }
  const bool goes_far = end != sources + operands.size();
  if (goes_far && end == destinations && step.kind == StepKind::reduce) {
    if (lane.outbox.size() < bytes) lane.outbox.resize(bytes);
    *end++ = lane.outbox.data();
  }
  if (end != destinations) {
    const Call& call = *invocation_->call;
    const Operands near{sources,      step.sources,
                        destinations, size_t(end - destinations),
                        bytes,        step.completes ? call.divisor : 1};
    if (bytes < kLargeBytes) {
      (step.kind == StepKind::copy ? copy_kernel : call.kernel)(near);
    } else {
      move_large(step, near, lane, has_crew, has_next_round);
    }
  }
  if (goes_far) write_to_other_hosts(step, {end[-1], bytes}, lane);
}

[[gnu::noinline]] void Mover::move_large(const Step& step, Operands operands, Lane& lane,
                                         bool has_crew, bool has_next_round) {
  const bool copies = step.kind == StepKind::copy;
  const Kernel kernel = copies ? copy_kernel : invocation_->call->kernel;
  // What is about to be sent to another host should stay in the caches.
  if (!group_.spans_hosts()) operands.streamed = streamed_destinations(step);
  if (has_crew && operands.bytes >= 2 * kShareBytes) return share_out(kernel, operands);
  if (held_ && held_.finish_with(operands)) return;
  if (copies && step.destinations == 1 && operands.sources[0] != operands.destinations[0]) {
    const bool fills_slot = operands_of(step).back().space == Space::scratch;
    if (fills_slot && !binding_->swaps_staging) {
      return lane.courier.copy(operands.destinations[0], operands.sources[0], operands.bytes);
    }
    if (!fills_slot && has_next_round && may_hold(step)) return held_.hold(operands);
  }
  kernel(operands);
}

uint64_t Mover::streamed_destinations(const Step& step) const {
  const auto [input, output] = invocation_->arrays;
  const auto [input_bytes, output_bytes] = invocation_->bytes;
  const bool in_place = input < output + output_bytes && output < input + input_bytes;
  // What a reduction overwrites it has just read, so that is cached anyway.
  if (in_place && invocation_->call->kernel != copy_kernel) return 0;
  const size_t bytes = in_place ? std::max(input_bytes, output_bytes) : input_bytes + output_bytes;
  if (!outgrows_caches(bytes * group_.size())) return 0;
  uint64_t streamed = 0, bit = 1;
  for (const Operand& destination : operands_of(step).subspan(step.sources)) {
    if (destination.space == Space::output) streamed |= bit;
    bit <<= 1;
  }
  return streamed;
}

// Whether this is the round's last step, and the very next one will be a copy on this thread.
bool Mover::may_hold(const Step& step) const {
  const Program& program = *binding_->program;
  return &step == &program.steps.back() && program.steps.front().kind == StepKind::copy &&
         program.stream_ends.size() == 1 && crew_.size() == 1 && !group_.spans_hosts();
}

void Mover::share_out(Kernel kernel, const Operands& whole) {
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

[[gnu::noinline]] void Mover::write_to_other_hosts(const Step& step, Piece data, Lane& lane) {
  const std::lock_guard lock(links_mutex_);
  for (const auto [rank, space, index] : operands_of(step).subspan(step.sources)) {
    if (group_.is_near(rank)) continue;
    links_.write(rank, phase_ % 2 * group_.layout.half_bytes + index * binding_->chunk_bytes, data);
    lane.written_to.push_back(rank);
  }
}

}  // namespace plait
