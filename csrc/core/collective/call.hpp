// A call of a collective: the programs that Python has selected, bound and signed.
#pragma once

#include <cstring>
#include <memory>
#include <string>

#include "core/collective/binding.hpp"
#include "core/shape.hpp"
#include "kernels/kernels.hpp"

namespace plait {

// What Python has chosen and proved for one collective, root and class of sizes.
struct Selection {
  std::shared_ptr<const Program> staged;
  std::shared_ptr<const Program> direct;  // runs instead if all ranks' arrays are in their heaps
  std::array<bool, 2> direct_needs{};     // whether that goes for inputs, and for outputs
  bool direct_needs_equal_blocks = false;
  Limits limits{};
  size_t ranks = 0;
  // The fields of a call's description that come before and after those of its arrays.
  std::string head, tail;
  uint64_t signature = 0;  // of those fields
};

// What the core needs to know of a dtype.
struct ElementType {
  std::string_view name() const { return {label.data(), strnlen(label.data(), label.size())}; }

  TypeLabel label{};
  uint64_t signature = 0;
  size_t bytes = 0;
  bool is_float16 = false;
};

// Which shape the ranks compare.
enum class ShapeRule : uint8_t {
  whole,   // that of the array
  rows,    // that of a row: counts describe axis 0
  blocks,  // that of a block, if all are equal or only a pair knows; else that of a row
};

// All about one call that its binding and its signature depend on, but for the counts.
struct CallTraits {
  bool operator==(const CallTraits&) const = default;

  uint64_t dtype = 0;      // its signature
  Shape shape, row_shape;  // of this rank's input, or else of its output
  // Of a call that moves bytes: what this rank takes them for, when it sends and when it receives.
  // The ranks compare these in the place of shapes. Null matches any.
  std::array<const ElementType*, 2> datatypes{};
  uint8_t op = 0;  // an index of kOpNames
  bool is_in_place = false, is_strided = false, may_write_input = false, is_shared = false;
};

inline constexpr std::array<const char*, 14> kOpNames = {"",    "sum",  "prod",   "max",   "min",
                                                         "avg", "and",  "or",     "xor",   "land",
                                                         "lor", "lxor", "maxloc", "minloc"};
constexpr uint8_t kAverage = 5;

struct Call {
  // One that only takes a sequence number.
  Call(uint64_t signature, std::string_view description)
      : signature(signature), text(description) {}
  explicit Call(std::shared_ptr<const Selection> selection) : selection(std::move(selection)) {}

  bool is_bound_to(const CallTraits& other_traits, const Counts& other_counts) const {
    return is_bound && traits == other_traits && counts == other_counts;
  }

  // `lengths` is the shape that the traits have. Throws UnfitPlan.
  void bind(const CallTraits& traits, const Counts& counts, const ElementType& element,
            Kernel kernel, ShapeRule rule, std::span<const intptr_t> lengths);

  uint64_t signature = 0;
  CallRecord::Text text;
  const std::shared_ptr<const Selection> selection;
  CallTraits traits;
  Counts counts;
  bool is_bound = false;

  Binding staged, direct;
  bool has_direct = false;  // for this rank's arrays; its peers' have yet to be seen
  bool widens = false;      // its windows hold float32 for float16
  Kernel kernel = nullptr;
  size_t divisor = 1;
  // Elements to and from each rank, where the signature cannot hold them: only each pair knows.
  std::vector<uint64_t> sent, expected;
  // Digests of shapes. A flat array matches any shape, so they cannot be part of the signature.
  uint32_t shape = 0;
  std::vector<uint32_t> block_shapes;  // in its place, by peer, where only each pair knows

 private:
  void check_counts() const;
  Shape compare_shapes(ShapeRule rule, std::span<const intptr_t> lengths);
  void compare_datatypes();
  void sign(const ElementType& element, const Shape& shown);
};

}  // namespace plait
