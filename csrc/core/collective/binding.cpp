#include "core/collective/binding.hpp"

#include <algorithm>
#include <numeric>

namespace plait {

uint64_t Counts::largest() const { return table.empty() ? each : std::ranges::max(table); }

bool Counts::are_equal() const {
  return std::ranges::adjacent_find(table, std::not_equal_to()) == table.end();
}

void Binding::bind(const Program& bound, const Counts& counts, size_t item_bytes, Limits limits,
                   bool wants_windows) {
  const bool is_same_program = std::exchange(program, &bound) == &bound;
  const Geometry& geometry = bound.geometry;
  // A grain is a cache line, and so a multiple of every element that can be reduced. Slots share
  // lines only if they would not fit otherwise.
  const size_t room = geometry.slots > 1 ? limits.half_bytes / geometry.slots : limits.half_bytes;
  grain = room >= kCacheLine ? kCacheLine : std::gcd(item_bytes, kCacheLine);
  const size_t limit = std::min(limits.chunk_bytes, room) & -grain;
  if (!limit) {
    program = nullptr;
    throw UnfitPlan("its " + std::to_string(geometry.slots) +
                    " scratch units need a buffer_size of at least " +
                    std::to_string(divide_up(grain * geometry.slots, 4096) * 8192));
  }

  const size_t units = geometry.uniform_units;
  const size_t largest =
      (units ? divide_up(counts.largest(), units) : counts.largest()) * item_bytes;
  block_bytes.resize(geometry.block_counts.size());
  for (size_t block = 0; block < block_bytes.size(); ++block) {
    block_bytes[block] = units ? largest : counts[geometry.block_counts[block]] * item_bytes;
  }
  // Ranks must space their slots alike, so a size that only a pair knows may play no part.
  chunk_bytes = limit;
  if (!geometry.is_pairwise()) {
    const size_t each = bound.chunks > 1 ? divide_up(largest, bound.chunks) : largest;
    chunk_bytes = std::min(limit, (std::max<size_t>(each, 1) + grain - 1) & -grain);
  }
  rounds = largest <= round_bytes() ? 1 : divide_up(largest, round_bytes());
  // A round that leaves the staging alone must not trade it, or the next would write lines that
  // the peer's core holds.
  trades_staging =
      geometry.swaps_staging && (geometry.is_pairwise() || largest > sizeof(Flag::payload));

  has_windows = wants_windows;
  for (size_t side = 0; units && side < 2; ++side) {
    for (const uint32_t index : geometry.own_counts[side]) {
      has_windows |= counts[index] * item_bytes != largest * units;
    }
  }
  place_offsets.resize(geometry.places.size());
  has_windows ? place_in_windows(counts, item_bytes, largest)
              : place_in_arrays(counts, item_bytes, largest);
  is_resolved = resolve_first_round(is_same_program);
  if (rounds > UINT32_MAX) throw UnfitPlan("it would take too many rounds");
}

void Binding::place_in_arrays(const Counts& counts, size_t item_bytes, size_t unit_bytes) {
  const auto& places = program->geometry.places;
  if (counts.table.empty() || program->geometry.uniform_units) {
    for (size_t at = 0; at < places.size(); ++at) {
      place_offsets[at] = places[at].position * unit_bytes;
    }
    return;
  }
  // A buffer with several blocks has one of each rank.
  starts_.resize(counts.table.size());
  std::exclusive_scan(counts.table.begin(), counts.table.end(), starts_.begin(), size_t{0});
  const auto& received = program->geometry.own_counts[1];
  const size_t second_row = received.size() > 1 ? received[0] : 0;
  for (size_t at = 0; at < places.size(); ++at) {
    const size_t row = places[at].space == Space::output ? second_row : 0;
    place_offsets[at] = (starts_[row + places[at].position] - starts_[row]) * item_bytes;
  }
}

void Binding::place_in_windows(const Counts& counts, size_t item_bytes, size_t largest) {
  const Geometry& geometry = program->geometry;
  const size_t units = std::max<size_t>(geometry.uniform_units, 1);
  const size_t stride = round_up(std::min(round_bytes(), largest), kCacheLine);
  // The output's windows follow the input's, unless the plan was proved only for one array.
  std::array<size_t, 2> firsts{0, geometry.own_counts[0].size() * units};
  if (geometry.aliasing == Geometry::Aliasing::aliased) {
    firsts = {geometry.alias_starts[0] * units, geometry.alias_starts[1] * units};
  }
  bounce_bytes = 0;
  for (size_t side = 0; side < 2; ++side) {
    windows[side].clear();
    size_t start = 0, position = firsts[side];
    for (const uint32_t index : geometry.own_counts[side]) {
      const size_t bytes = counts[index] * item_bytes;
      const size_t padded = geometry.uniform_units ? largest : bytes;
      for (size_t unit = 0; unit < units; ++unit) {
        const size_t within = std::min(unit * padded, bytes);
        windows[side].push_back(
            {start + within, std::min(padded, bytes - within), padded, position++ * stride});
      }
      start += bytes;
    }
    bounce_bytes = std::max(bounce_bytes, position * stride);
  }
  for (size_t at = 0; at < place_offsets.size(); ++at) {
    const auto [space, position] = geometry.places[at];
    place_offsets[at] = (firsts[size_t(space)] + position) * stride;
  }
}

bool Binding::resolve_first_round(bool is_same_program) {
  if (program->stream_ends.size() != 1 || program->steps.size() > ResolvedRound::kMostSteps) {
    return false;
  }
  auto& [steps, addresses] = resolved_round;
  if (!is_same_program) {
    steps.clear();
    std::vector<uint32_t> uses(program->counters);
    for (const Step& step : program->steps) {
      steps.push_back({step, 0, step.moves_data() ? 0 : uses[step.counter]++});
    }
    addresses.assign(program->operands.size(), {0, Base::input, 0});
  }
  size_t moved = 0;
  for (ResolvedStep& step : steps) {
    if (!step.moves_data()) continue;
    const auto [offset, bytes] = extent(step.block, step.chunk, 0);
    if ((moved += bytes) > ResolvedRound::kMostBytes) return false;
    step.bytes = bytes;
    for (size_t at = step.first_operand; const Operand& operand : program->operands_of(step)) {
      addresses[at++] = address(step, operand, offset);
    }
  }
  return true;
}

void Binding::find_reach() {
  reach.assign(program->ranks, {});
  for (const Step& step : program->steps) {
    if (!step.moves_data()) continue;
    for (const Operand& operand : program->operands_of(step)) {
      if (operand.space == Space::scratch) continue;
      size_t& end = reach[operand.rank][size_t(operand.space)];
      end = std::max(end, place_offsets[operand.index] + block_bytes[step.block]);
    }
  }
}

}  // namespace plait
