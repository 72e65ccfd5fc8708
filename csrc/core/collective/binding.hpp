// A binding: a program with the sizes of one call.
#pragma once

#include <stdexcept>

#include "core/collective/program.hpp"
#include "core/memory/segment.hpp"

namespace plait {

// Says why a correct plan cannot run a call.
struct UnfitPlan : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The elements in each block, as far as one rank knows them.
struct Counts {
  uint64_t each = 0;  // in all blocks alike, unless there is a table
  // By rank. An all_to_all has two rows: what this rank sends, and what it receives.
  std::vector<uint64_t> table;

  uint64_t operator[](size_t index) const { return table.empty() ? each : table[index]; }
  uint64_t largest() const;
  bool are_equal() const;
  bool operator==(const Counts& other) const {
    return each == other.each && (table.empty() ? other.table.empty() : table == other.table);
  }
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

// A first round of one stream that moves little. Working out its steps as they run would take as
// long as the running, so that is done when it is bound.
struct ResolvedRound {
  static constexpr size_t kMostSteps = 256, kMostBytes = 12 << 10;

  std::vector<ResolvedStep> steps;
  std::vector<Address> addresses;  // a step's `first_operand` counts in these
};

// One of this rank's blocks (in a uniform plan, units), of which a round uses a part that lies in a
// bounce buffer. That is for arrays that a plan cannot use as they are.
struct Window {
  size_t array_offset, bytes;  // in the array, if that were contiguous
  size_t padded_bytes;         // as the plan has it
  size_t bounce_offset;
};

struct Limits {
  size_t chunk_bytes, half_bytes;  // of a unit in a round, and of the staging
};

// A call runs its program in rounds. Each takes the next `chunks * chunk_bytes` of every block.
struct Binding {
  // It keeps its memory, so binding the same program again allocates nothing. With `windows`, this
  // rank's operands lie in a bounce buffer; a uniform plan that needs padding always has them.
  void bind(const Program& program, const Counts& counts, size_t item_bytes, Limits limits,
            bool windows = false);

  // The part of its block that a chunk is in a round. Chunks are whole grains, but for the last.
  Extent extent(size_t block, size_t chunk, size_t round) const;
  // `offset` is that of the step's extent.
  Address address(const Step& step, const Operand& operand, size_t offset) const;
  size_t round_bytes() const { return program->chunks * chunk_bytes; }

  // Per rank, the bytes of its input and output that this rank's steps reach.
  void find_reach();

  const Program* program = nullptr;
  std::vector<size_t> block_bytes, place_offsets;
  size_t chunk_bytes = 0, grain = 0;
  size_t rounds = 0;  // that this rank needs; a peer may need more
  bool is_resolved = false, has_windows = false;
  bool trades_staging = false;  // alike on both ranks of a pair
  ResolvedRound resolved_round;
  std::array<std::vector<Window>, 2> windows;  // by side
  size_t bounce_bytes = 0;
  std::vector<std::array<size_t, 2>> reach;

 private:
  void place_in_arrays(const Counts& counts, size_t item_bytes, size_t unit_bytes);
  void place_in_windows(const Counts& counts, size_t item_bytes, size_t largest);
  bool resolve_first_round(bool is_same_program);

  std::vector<size_t> starts_;
};

inline Extent Binding::extent(size_t block, size_t chunk, size_t round) const {
  const size_t chunks = program->chunks, window = chunks * chunk_bytes;
  const size_t begin = std::min(round * window, block_bytes[block]);
  const size_t bytes = std::min(window, block_bytes[block] - begin);
  if (chunks == 1) return {begin, bytes};
  const size_t each =
      bytes == window ? chunk_bytes : (divide_up(bytes, chunks) + grain - 1) & -grain;
  const size_t start = std::min(chunk * each, bytes);
  return {begin + start, std::min(each, bytes - start)};
}

// For scratch, any rule will do that gives each unit bytes of its own in this round's half, and
// that all who use the unit apply alike: they know its block's size.
inline Address Binding::address(const Step& step, const Operand& operand, size_t offset) const {
  const auto [rank, space, index] = operand;
  if (space != Space::scratch) return {rank, Base(space), place_offsets[index] + offset};
  if (index == 0 && block_bytes[step.block] <= sizeof(Flag::payload)) {
    return {rank, Base::tiny_slot, 0};
  }
  const Base base = program->geometry.swaps_staging ? Base::traded_staging : Base::staging;
  return {rank, base, index * chunk_bytes};
}

}  // namespace plait
