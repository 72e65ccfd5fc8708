// One rank's share of a proved plan, and its binding to the sizes of a call.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/memory/segment.hpp"
#include "kernels/kernels.hpp"

namespace plait {

// Numbered as in the plan.
enum class StepKind : uint8_t { copy, reduce, signal, wait };
enum class Space : uint8_t { input, output, scratch };

struct Operand {
  uint32_t rank;
  Space space;
  uint32_t index;  // a slot in scratch; otherwise a place, which is one block of one buffer
};

// A task on one unit.
struct Step {
  StepKind kind;
  // Copy and reduce.
  uint32_t first_operand, sources, destinations;
  uint32_t block, chunk;  // together they give the length
  bool completes;         // its result is the first to hold every rank's contribution
  // Signal and wait.
  uint32_t peer, flag, counter, initial;
};

struct Program {
  static constexpr int kCountBits = 24;  // of a flag's stamp

  Program(std::vector<Step> steps, std::vector<Operand> operands, std::vector<uint32_t> stream_ends,
          size_t chunks);

  std::span<const Operand> operands_of(const Step& step) const {
    return {operands.data() + step.first_operand, size_t(step.sources) + step.destinations};
  }

  std::vector<Step> steps;  // stream after stream
  std::vector<Operand> operands;
  std::vector<uint32_t> stream_ends;
  size_t chunks;  // per block
  // How many there are of each, at least.
  size_t ranks = 0, slots = 0, places = 0, blocks = 0, flags = 0, counters = 0;
};

struct Extent {
  size_t offset, bytes;
};

// Where a rank's operands are counted from. The last two are its staging, but for a pair of ranks
// on one host: they may trade their staging, and a tiny first slot lies in the line of its flag.
enum class Base : uint8_t { input, output, staging, traded_staging, tiny_slot, count };

struct Address {
  Address(size_t rank, Base base, size_t offset)
      : base(rank * size_t(Base::count) + size_t(base)), offset(offset) {}

  size_t base, offset;
};

// A step whose length and counter are worked out.
struct ResolvedStep : Step {
  uint32_t bytes;         // of a copy or reduction
  uint32_t earlier_uses;  // of the counter of a signal or wait
};

// A first round of one stream that moves little. Working out its steps would take longer than
// running them, so that is done once.
struct ResolvedRound {
  static constexpr size_t kMostSteps = 256, kMostBytes = 12 << 10;

  std::vector<ResolvedStep> steps;
  std::vector<Address> addresses;  // a step's `first_operand` counts in these
};

// A call runs its program in rounds. Each takes the next `chunks * chunk_bytes` of every block.
struct Binding {
  Binding(std::shared_ptr<const Program> program, std::vector<size_t> block_bytes,
          std::vector<size_t> place_offsets, size_t chunk_bytes, size_t grain, size_t rounds,
          bool swaps_staging);

  // The part of its block that a chunk is in a round. Chunks are whole grains, but for the last.
  Extent extent(size_t block, size_t chunk, size_t round) const;
  // `offset` is that of the step's extent.
  Address address(const Step& step, const Operand& operand, size_t offset) const;

  std::shared_ptr<const Program> program;
  std::vector<size_t> block_bytes, place_offsets;
  size_t chunk_bytes, grain;
  size_t rounds;                             // that this rank needs; a peer may need more
  std::vector<std::array<size_t, 2>> reach;  // per rank, bytes of its input and output in use
  // Two ranks that only write each other's slots trade them after every use: each then writes the
  // lines that it has just read, and that its core already holds.
  bool swaps_staging;
  std::optional<ResolvedRound> resolved_round;
};

// For scratch, any rule will do that gives each unit bytes of its own in this round's half, and
// that all who use the unit apply alike: they know its block's size.
inline Address Binding::address(const Step& step, const Operand& operand, size_t offset) const {
  const auto [rank, space, index] = operand;
  if (space != Space::scratch) return {rank, Base(space), place_offsets[index] + offset};
  if (index == 0 && block_bytes[step.block] <= sizeof(Flag::payload)) {
    return {rank, Base::tiny_slot, 0};
  }
  return {rank, swaps_staging ? Base::traded_staging : Base::staging, index * chunk_bytes};
}

// All that stays the same when a call is repeated.
struct Call {
  Call(uint64_t signature, std::string_view description)
      : signature(signature), text(description) {}

  uint64_t signature;
  CallRecord::Text text;

  std::optional<Binding> staged;       // without one, the call only takes a sequence number
  std::optional<Binding> direct;       // runs instead if all ranks' arrays are in their heaps
  std::array<bool, 2> direct_needs{};  // whether that goes for inputs, and for outputs
  Kernel kernel = nullptr;
  size_t divisor = 1;
  // Elements to and from each rank, where the signature cannot hold them: only each pair knows.
  std::vector<uint64_t> sent, expected;
  // Digests of shapes. A flat array matches any shape, so they cannot be part of the signature.
  uint32_t shape = 0;
  std::vector<uint32_t> block_shapes;  // in its place, by peer, where only each pair knows
};

}  // namespace plait
