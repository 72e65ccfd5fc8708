#include "core/collective/call.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>

namespace plait {
namespace {

using Aliasing = Geometry::Aliasing;

// Direct plans stage nothing. Rounds only bound the time between two looks at other work.
constexpr size_t kDirectChunkBytes = 4 << 20;
// Further counts are shown as a hash, so that different lists still look different.
constexpr size_t kMostCountBytes = 120;

uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

// Writes a description; what does not fit is dropped.
class Writer {
 public:
  explicit Writer(CallRecord::Text& text)
      : text_(text), begin_(reinterpret_cast<char*>(text.words.data())), at_(begin_) {}
  ~Writer() { text_.renew(size()); }

  size_t size() const { return at_ - begin_; }
  Writer& operator<<(std::string_view part) {
    if (part.size() <= CallRecord::kTextBytes - size()) {
      std::memcpy(at_, part.data(), part.size());
      at_ += part.size();
    }
    return *this;
  }
  Writer& operator<<(uint64_t number) {
    const auto [end, error] = std::to_chars(at_, begin_ + CallRecord::kTextBytes, number);
    if (error == std::errc()) at_ = end;
    return *this;
  }

 private:
  CallRecord::Text& text_;
  char *const begin_, *at_;
};

Shape with_rows(int64_t rows, std::span<const intptr_t> lengths) {
  std::vector<int64_t> changed(lengths.begin(), lengths.end());
  changed[0] = rows;
  return Shape::of(changed);
}

}  // namespace

void Call::bind(const CallTraits& new_traits, const Counts& new_counts, const ElementType& element,
                Kernel given_kernel, ShapeRule rule, std::span<const intptr_t> lengths) {
  is_bound = false;
  traits = new_traits;
  counts = new_counts;
  if (!counts.table.empty()) check_counts();
  const Geometry& geometry = selection->staged->geometry;

  // A partial sum that is stored as float16 can overflow, where the average would not.
  widens = traits.op == kAverage && element.is_float16 && geometry.stores_partial_sums;
  kernel = widens ? find_kernel("float32", "sum") : given_kernel;
  divisor = traits.op == kAverage ? selection->ranks : 1;
  const bool has_both = !geometry.own_counts[0].empty() && !geometry.own_counts[1].empty();
  const Aliasing wrong = traits.is_in_place ? Aliasing::separate : Aliasing::aliased;
  const bool needs_windows = traits.is_strided || widens ||
                             (has_both && geometry.aliasing == wrong) ||
                             (geometry.writes_input && !traits.may_write_input);
  staged.bind(*selection->staged, counts, widens ? sizeof(float) : element.bytes, selection->limits,
              needs_windows);

  has_direct =
      traits.is_shared && !staged.has_windows &&
      !(traits.is_in_place && selection->direct->geometry.aliasing == Aliasing::separate) &&
      (!selection->direct_needs_equal_blocks || counts.are_equal());
  if (has_direct) {
    direct.bind(*selection->direct, counts, element.bytes,
                {kDirectChunkBytes, selection->limits.half_bytes});
    direct.find_reach();
  }

  for (size_t side = 0; geometry.is_pairwise() && side < 2; ++side) {
    auto& by_peer = side ? expected : sent;
    by_peer.resize(selection->ranks);
    std::ranges::transform(geometry.pair_counts[side], by_peer.begin(), [&](uint32_t index) {
      return index == Geometry::kNoBlock ? 0 : counts[index];
    });
  }
  sign(element, compare_shapes(rule, lengths));
  is_bound = true;
}

void Call::check_counts() const {
  const Geometry& geometry = selection->staged->geometry;
  const size_t ranks = selection->ranks;
  if (geometry.needs_equal_blocks)
    throw UnfitPlan("it is for equal blocks, and the counts are uneven");
  if (counts.table.size() == ranks) return;
  if (!geometry.is_pairwise()) {
    throw UnfitPlan("it passes blocks through ranks that do not know their sizes");
  }
  const auto received = counts.table.begin() + ranks;
  if (geometry.aliasing == Aliasing::aliased &&
      !std::equal(counts.table.begin(), received, received)) {
    throw UnfitPlan("it is proved only in place, where send_counts and recv_counts are equal");
  }
}

// Returns the shape to show in an error.
Shape Call::compare_shapes(ShapeRule rule, std::span<const intptr_t> lengths) {
  shape = 0;
  block_shapes.clear();
  if (traits.datatypes[0] || traits.datatypes[1]) compare_datatypes();
  if (lengths.size() < 2) return {};
  const int64_t row =
      std::reduce(lengths.begin() + 1, lengths.end(), int64_t{1}, std::multiplies());
  const auto of_block = [&](uint64_t count) { return with_rows(count ? count / row : 0, lengths); };
  if (rule == ShapeRule::blocks && !sent.empty()) {
    for (size_t peer = 0; peer < sent.size(); ++peer) {
      block_shapes.push_back(of_block(std::max(sent[peer], expected[peer])).digest());
    }
    return traits.shape;
  }
  const bool by_rows = rule == ShapeRule::rows || !counts.table.empty();
  const Shape compared = rule == ShapeRule::whole ? traits.shape
                         : by_rows                ? traits.row_shape
                                                  : of_block(counts.each);
  shape = compared.digest();
  return compared;
}

void Call::compare_datatypes() {
  const auto digest = [](const ElementType* it) {
    return it ? uint32_t(it->signature >> 32) | 1 : 0;
  };
  const uint32_t out = digest(traits.datatypes[0]), in = digest(traits.datatypes[1]);
  if (sent.empty()) shape = counts.largest() ? (in ? in : out) : 0;
  // One digest serves both directions of a pair, and so must be the same seen from either end.
  const uint32_t both = in == out ? in : in && out ? (in + out) | 1 : 0;
  for (size_t peer = 0; peer < sent.size(); ++peer) {
    block_shapes.push_back(!sent[peer] ? (expected[peer] ? in : 0) : expected[peer] ? both : out);
  }
}

void Call::sign(const ElementType& element, const Shape& shown) {
  uint64_t of_counts = mixed(1, counts.each);
  for (const uint64_t count : counts.table) of_counts = mixed(of_counts, count);
  signature = mixed(mixed(selection->signature, element.signature), traits.op);
  if (sent.empty()) signature = mixed(signature, of_counts);

  Writer description(text);
  description << selection->head;
  if (element.signature) {
    description << "\ndtype\t" << element.name();
    if (const ElementType* datatype = traits.datatypes[bool(traits.datatypes[1])]) {
      description << "\ndatatype\t" << datatype->name();
    }
    if (counts.table.empty()) {
      description << "\ncount\t" << counts.each;
    } else if (counts.table.size() == selection->ranks) {
      const size_t end = description.size() + kMostCountBytes;
      const char* separator = "\ncount\t[";
      for (const uint64_t count : counts.table) {
        description << std::exchange(separator, ", ");
        if (description.size() > end) {
          description << "..." << of_counts % 1'000'000'000;
          break;
        }
        description << count;
      }
      description << "]";
    }
  }
  if (traits.op) description << "\nop\t" << kOpNames[traits.op];
  description << selection->tail;
  if (shown.is_flat()) return;
  for (const char* separator = "\nshape\t("; const uint32_t length : shown.axes) {
    if (!length) break;
    description << std::exchange(separator, ", ");
    length == uint32_t(Shape::kAnyLength) ? description << "any" : description << length;
  }
  description << ")";
}

}  // namespace plait
