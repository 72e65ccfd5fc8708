#include "core/collective/program.hpp"

#include <algorithm>
#include <stdexcept>

namespace plait {
namespace {

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

void raise_to(size_t& count, size_t at_least) { count = std::max(count, at_least); }

bool moves_data(const Step& step) { return step.kind <= StepKind::reduce; }

std::optional<ResolvedRound> resolved_round_of(const Binding& binding) {
  const Program& program = *binding.program;
  if (program.stream_ends.size() != 1 || program.steps.size() > ResolvedRound::kMostSteps)
    return {};
  ResolvedRound round;
  std::vector<uint32_t> uses(program.counters);
  size_t moved = 0;
  for (const Step& step : program.steps) {
    auto& resolved = round.steps.emplace_back(ResolvedStep{step});
    if (!moves_data(step)) {
      resolved.earlier_uses = uses[step.counter]++;
      continue;
    }
    const auto [offset, bytes] = binding.extent(step.block, step.chunk, 0);
    if ((moved += bytes) > ResolvedRound::kMostBytes) return {};
    resolved.bytes = bytes;
    resolved.first_operand = round.addresses.size();
    for (const Operand& operand : program.operands_of(step)) {
      round.addresses.push_back(binding.address(step, operand, offset));
    }
  }
  return round;
}

}  // namespace

Program::Program(std::vector<Step> all_steps, std::vector<Operand> all_operands,
                 std::vector<uint32_t> ends, size_t chunks)
    : steps(std::move(all_steps)),
      operands(std::move(all_operands)),
      stream_ends(std::move(ends)),
      chunks(chunks) {
  require(chunks > 0 && steps.size() < (1u << kCountBits), "the program's size is out of range");
  require(std::ranges::is_sorted(stream_ends) &&
              (stream_ends.empty() ? 0 : stream_ends.back()) == steps.size(),
          "the streams do not cover the steps");
  for (const Step& step : steps) {
    if (!moves_data(step)) {
      raise_to(ranks, step.peer + 1ul);
      raise_to(flags, step.flag + 1ul);
      raise_to(counters, step.counter + 1ul);
      continue;
    }
    require(step.sources > 0 && step.chunk < chunks &&
                size_t(step.first_operand) + step.sources + step.destinations <= operands.size(),
            "a step is out of range");
    raise_to(blocks, step.block + 1ul);
    for (const Operand& operand : operands_of(step)) {
      raise_to(ranks, operand.rank + 1ul);
      raise_to(operand.space == Space::scratch ? slots : places, operand.index + 1ul);
    }
  }
}

Binding::Binding(std::shared_ptr<const Program> bound, std::vector<size_t> blocks,
                 std::vector<size_t> places, size_t chunk_bytes, size_t grain, size_t rounds,
                 bool swaps_staging)
    : program(std::move(bound)),
      block_bytes(std::move(blocks)),
      place_offsets(std::move(places)),
      chunk_bytes(chunk_bytes),
      grain(grain),
      rounds(rounds),
      reach(program->ranks),
      swaps_staging(swaps_staging) {
  require(block_bytes.size() >= program->blocks && place_offsets.size() >= program->places,
          "the binding does not cover its program");
  require(grain > 0 && chunk_bytes > 0 && chunk_bytes % grain == 0 && rounds > 0,
          "a round must take whole grains");
  require(rounds <= UINT32_MAX, "the call has too many rounds");
  for (const Step& step : program->steps) {
    if (!moves_data(step)) continue;
    for (const Operand& operand : program->operands_of(step)) {
      if (operand.space == Space::scratch) continue;
      raise_to(reach[operand.rank][size_t(operand.space)],
               place_offsets[operand.index] + block_bytes[step.block]);
    }
  }
  resolved_round = resolved_round_of(*this);
}

Extent Binding::extent(size_t block, size_t chunk, size_t round) const {
  const size_t chunks = program->chunks, window = chunks * chunk_bytes;
  const size_t begin = std::min(round * window, block_bytes[block]);
  const size_t bytes = std::min(window, block_bytes[block] - begin);
  if (chunks == 1) return {begin, bytes};
  const size_t each = bytes == window ? chunk_bytes : round_up(divide_up(bytes, chunks), grain);
  const size_t start = std::min(chunk * each, bytes);
  return {begin + start, std::min(each, bytes - start)};
}

}  // namespace plait
