// A program: one rank's share of a proved plan.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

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

  bool moves_data() const { return kind <= StepKind::reduce; }
};

// How a plan's blocks lie in one rank's arrays. Each block has one of a call's counts; see Counts.
struct Geometry {
  // As in the plan: whether input and output may, must not or must be one array.
  enum class Aliasing : uint8_t { either, separate, aliased };
  static constexpr uint32_t kNoBlock = ~0u;

  struct Place {
    Space space;
    uint32_t position;  // among the blocks of its buffer; in a uniform plan, among its units
  };

  std::vector<uint32_t> block_counts;  // per block of the program, which count it has
  std::vector<Place> places;
  // By side, which is input or output: the counts of this rank's blocks, and the position of the
  // first in the one array of an in-place call.
  std::array<std::vector<uint32_t>, 2> own_counts;
  std::array<uint32_t, 2> alias_starts{};
  // By side and peer, the count of what goes to it or comes from it. They are empty unless each
  // block concerns only its two ranks, so that nobody else needs to know its size.
  std::array<std::vector<uint32_t>, 2> pair_counts;
  size_t slots = 0;  // the most that any rank has
  // The executor cuts a block into chunks of different lengths, which a uniform plan cannot take.
  // So there each unit is a block of one chunk, and this many make a block of the call; else 0.
  size_t uniform_units = 0;
  Aliasing aliasing = Aliasing::either;
  bool needs_equal_blocks = false, writes_input = false, stores_partial_sums = false;
  // Two ranks that only write each other's slots trade them after every use: each then writes the
  // lines that it has just read, and that its core already holds.
  bool swaps_staging = false;

  bool is_pairwise() const { return !pair_counts[0].empty(); }
};

struct Program {
  static constexpr int kCountBits = 24;  // of a flag's stamp

  Program(std::vector<Step> steps, std::vector<Operand> operands, std::vector<uint32_t> stream_ends,
          size_t chunks, Geometry geometry);

  std::span<const Operand> operands_of(const Step& step) const {
    return {operands.data() + step.first_operand, size_t(step.sources) + step.destinations};
  }

  std::vector<Step> steps;  // stream after stream
  std::vector<Operand> operands;
  std::vector<uint32_t> stream_ends;
  size_t chunks;  // per block
  Geometry geometry;
  // How many there are of each, at least.
  size_t ranks = 0, flags = 0, counters = 0;
};

}  // namespace plait
