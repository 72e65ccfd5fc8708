#include "values.h"

#include <algorithm>

namespace plait::prover {
namespace {

// Adding a value to itself doubles its leaves, so the count must saturate.
constexpr int64_t kManyLeaves = int64_t{1} << 60;

uint64_t mix(uint64_t hash, int64_t word) {
  hash = (hash ^ uint64_t(word)) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

}  // namespace

Values::Values(int ranks)
    : operand_offsets(ranks + 1), ranks_(ranks), leaves_(ranks, 1), last_seen_in_(ranks, kNone) {}

Value Values::reduce(std::span<const Value> sources) {
  if (std::ranges::any_of(sources, [](Value source) { return source.tree < 0; })) {
    return {kUnknown};
  }
  if (sources.size() == 1) return sources[0];

  int64_t offset = sources[0].offset, leaves = 0;
  uint64_t hash = sources.size();
  for (Value source : sources) {
    hash = mix(mix(hash, source.tree), source.offset - offset);
    leaves = std::min(leaves + leaves_[source.tree], kManyLeaves);
  }
  auto relative = [&](Value source) { return source.shifted(-offset); };
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (std::ranges::equal(sources, operands_of(entry->second), {}, relative)) {
      return {entry->second, offset};
    }
  }
  int64_t tree = leaves_.size();
  std::ranges::transform(sources, std::back_inserter(operands), relative);
  operand_offsets.push_back(operands.size());
  leaves_.push_back(leaves);
  by_hash_.emplace(hash, tree);
  return {tree, offset};
}

int64_t Values::prefix(int64_t tree) {
  if (tree < ranks_) return tree == 0;
  if (leaves_[tree] > ranks_) return 0;
  auto [entry, added] = prefixes_.try_emplace(tree);
  if (added) entry->second = is_prefix(tree);
  return entry->second ? leaves_[tree] : 0;
}

std::span<const Value> Values::operands_of(int64_t tree) const {
  return {operands.begin() + operand_offsets[tree], operands.begin() + operand_offsets[tree + 1]};
}

// n distinct ranks that are all below n are the first n.
bool Values::is_prefix(int64_t tree) {
  Budget::spend(4 * leaves_[tree]);
  Vector<int64_t> pending{tree};
  while (!pending.empty()) {
    int64_t next = pending.back();
    pending.pop_back();
    if (next < ranks_) {
      if (next >= leaves_[tree] || last_seen_in_[next] == tree) return false;
      last_seen_in_[next] = tree;
    }
    for (Value operand : operands_of(next)) {
      if (operand.offset != 0) return false;
      pending.push_back(operand.tree);
    }
  }
  return true;
}

}  // namespace plait::prover
