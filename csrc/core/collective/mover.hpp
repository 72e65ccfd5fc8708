// Carries out copies and reductions: it finds where their operands lie, and picks the loop.
#pragma once

#include <mutex>
#include <vector>

#include "core/collective/deferred_copy.hpp"
#include "core/engine/invocation.hpp"
#include "core/memory/adaptive_copy.hpp"
#include "core/os/thread_pool.hpp"
#include "core/transport/router.hpp"

namespace plait {

// What one thread needs to run a stream. It only grows, so a repeated call allocates nothing.
struct ThreadState {
  std::vector<std::byte*> pointers;
  std::vector<std::byte> bounce_buffer;  // for a reduction that goes only to other hosts
  std::vector<uint32_t> signalled, written_to;
  AdaptiveCopy adaptive_copy;
};

class Mover {
 public:
  Mover(Group& group, Router& router, std::mutex& router_mutex, ThreadPool& pool);

  void start(const Invocation& invocation);
  void place_arrays(size_t rank, std::array<std::byte*, 2> arrays);
  void start_round(const Binding& binding, uint64_t epoch, size_t round);
  void finish_deferred() { deferred_.finish(); }

  // `has_pool`: no other stream is using it. `has_next_round`: so far as is known yet.
  void move(const Step& step, ThreadState& thread, bool has_pool, bool has_next_round);
  void move(const ResolvedStep& step, const Address* addresses, ThreadState& thread);

 private:
  // Nothing below this size is written past the caches, deferred, timed or shared out.
  static constexpr size_t kLargeBytes = AdaptiveCopy::kLeastBytes;

  // The halves of the staging take turns, and a pair trades a half after each use.
  static constexpr size_t kPhases = 4;

  std::span<const Operand> operands_of(const Step& step) const;
  std::byte* locate(const Address& address) const;
  void move_large(const Step& step, Operands operands, ThreadState& thread, bool has_pool,
                  bool has_next_round);
  uint64_t non_temporal_destinations(const Step& step) const;
  bool may_defer(const Step& step) const;
  void share_out(Kernel kernel, const Operands& operands);
  void write_to_other_hosts(const Step& step, Piece data, ThreadState& thread);

  Group& group_;
  Router& router_;
  std::mutex& router_mutex_;
  ThreadPool& pool_;

  std::vector<std::array<std::byte*, kPhases>> bases_;  // by `Address::base`
  const Invocation* invocation_ = nullptr;
  const Binding* binding_ = nullptr;
  size_t round_ = 0, phase_ = 0;
  std::array<size_t, 2> phases_{0, 1};  // the next of each half
  DeferredCopy deferred_;
};

inline void Mover::start(const Invocation& invocation) {
  invocation_ = &invocation;
  place_arrays(group_.rank, invocation.arrays);
}

inline void Mover::place_arrays(size_t rank, std::array<std::byte*, 2> arrays) {
  bases_[Address(rank, Base::input, 0).base].fill(arrays[0]);
  bases_[Address(rank, Base::output, 0).base].fill(arrays[1]);
}

inline void Mover::start_round(const Binding& binding, uint64_t epoch, size_t round) {
  binding_ = &binding;
  round_ = round;
  size_t& phase = phases_[epoch % 2];
  phase_ = phase;
  if (binding.trades_staging) phase ^= 2;
}

inline std::byte* Mover::locate(const Address& address) const {
  return reinterpret_cast<std::byte*>(uintptr_t(bases_[address.base][phase_]) + address.offset);
}

inline void Mover::move(const ResolvedStep& step, const Address* addresses, ThreadState& thread) {
  if (step.bytes == 0) return;
  const size_t operands = step.sources + step.destinations;
  if (thread.pointers.size() < operands) thread.pointers.resize(operands);
  std::byte** const pointers = thread.pointers.data();
  for (size_t at = 0; at < operands; ++at)
    pointers[at] = locate(addresses[step.first_operand + at]);
  const Call& call = *invocation_->call;
  (step.kind == StepKind::copy ? copy_kernel : call.kernel)(
      {pointers, step.sources, pointers + step.sources, step.destinations, step.bytes,
       step.completes ? call.divisor : 1});
}

}  // namespace plait
