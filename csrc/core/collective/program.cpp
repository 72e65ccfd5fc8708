#include "core/collective/program.hpp"

#include <algorithm>
#include <stdexcept>

namespace plait {
namespace {

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

void raise_to(size_t& count, size_t at_least) { count = std::max(count, at_least); }

}  // namespace

Program::Program(std::vector<Step> all_steps, std::vector<Operand> all_operands,
                 std::vector<uint32_t> ends, size_t chunks, Geometry given)
    : steps(std::move(all_steps)),
      operands(std::move(all_operands)),
      stream_ends(std::move(ends)),
      chunks(chunks),
      geometry(std::move(given)) {
  require(chunks > 0 && steps.size() < (1u << kCountBits), "the program's size is out of range");
  require(std::ranges::is_sorted(stream_ends) &&
              (stream_ends.empty() ? 0 : stream_ends.back()) == steps.size(),
          "the streams do not cover the steps");
  for (const Step& step : steps) {
    if (!step.moves_data()) {
      raise_to(ranks, step.peer + 1ul);
      raise_to(flags, step.flag + 1ul);
      raise_to(counters, step.counter + 1ul);
      continue;
    }
    require(step.sources > 0 && step.chunk < chunks && step.block < geometry.block_counts.size() &&
                size_t(step.first_operand) + step.sources + step.destinations <= operands.size(),
            "a step is out of range");
    for (const Operand& operand : operands_of(step)) {
      raise_to(ranks, operand.rank + 1ul);
      const size_t end = operand.space == Space::scratch ? geometry.slots : geometry.places.size();
      require(operand.index < end, "an operand is out of range");
    }
  }
}

}  // namespace plait
