// Symbolic values: reduction trees over the ranks' inputs, each stored once.
//
// A tree holds its operands' offsets relative to the first, so one tree serves every unit of an
// interval. It holds no set of contributors: a ring's p^2 partial sums would cost p^3.
#pragma once

#include <unordered_map>

#include "budget.h"
#include "plan.h"

namespace plait::prover {

// Trees 0 to ranks - 1 are the inputs. An unknown value comes of a fault that is already reported.
constexpr int64_t kUnwritten = -1;
constexpr int64_t kUnknown = -2;

struct Value {
  int64_t tree = kUnwritten;
  int64_t offset = 0;  // the input unit of the tree's first leaf

  Value shifted(int64_t units) const { return tree < 0 ? *this : Value{tree, offset + units}; }
  bool operator==(const Value&) const = default;
};

class Values {
 public:
  explicit Values(int ranks);

  Value reduce(std::span<const Value> sources);
  int64_t contributions(Value value) const { return value.tree < 0 ? 0 : leaves_[value.tree]; }

  // n if the tree holds just the same unit of the inputs of ranks 0 to n - 1, once each; else 0.
  int64_t prefix(int64_t tree);

  Vector<Value> operands;
  Vector<int64_t> operand_offsets;  // tree t has the operands from entry t up to entry t + 1

 private:
  std::span<const Value> operands_of(int64_t tree) const;
  bool is_prefix(int64_t tree);

  int ranks_;
  Vector<int64_t> leaves_;
  std::unordered_multimap<uint64_t, int64_t, std::hash<uint64_t>, std::equal_to<>,
                          Metered<std::pair<const uint64_t, int64_t>>>
      by_hash_;
  Map<int64_t, bool> prefixes_;
  Vector<int64_t> last_seen_in_;  // per rank, a tree
};

}  // namespace plait::prover
