// The reductions that only MPI has. They are rare, and so take one element at a time.
#include <complex>
#include <cstring>
#include <limits>

#include "kernels/float_mode.hpp"
#include "kernels/kernels.hpp"

namespace plait {
namespace {

template <class Value>
struct Located {
  Value value;
  int index;
};

// Padding is written as zeros, so that all ranks get the same bits.
template <class T>
void put(std::byte* to, const T& value) {
  const bool is_x87 = std::numeric_limits<T>::digits == 64 && std::is_floating_point_v<T>;
  std::memcpy(to, &value, is_x87 ? 10 : sizeof value);
}

template <class T>
void put(std::byte* to, const std::complex<T>& value) {
  put(to, value.real());
  put(to + sizeof(T), value.imag());
}

template <class T>
void put(std::byte* to, const Located<T>& pair) {
  put(to, pair.value);
  put(to + offsetof(Located<T>, index), pair.index);
}

template <class T, auto kCombine>
void reduce_each(const Operands& operands) {
  if (!has_default_float_mode())
    return run_in_default_float_mode(reduce_each<T, kCombine>, operands);
  for (size_t at = 0; at < operands.bytes; at += sizeof(T)) {
    T total, next;
    std::memcpy(static_cast<void*>(&total), operands.sources[0] + at, sizeof(T));
    for (size_t s = 1; s < operands.source_count; ++s) {
      std::memcpy(static_cast<void*>(&next), operands.sources[s] + at, sizeof(T));
      total = kCombine(total, next);
    }
    std::byte result[sizeof(T)]{};
    put(result, total);
    for (size_t d = 0; d < operands.destination_count; ++d) {
      std::memcpy(operands.destinations[d] + at, result, sizeof(T));
    }
  }
}

constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kMultiply = [](auto a, auto b) { return a * b; };
constexpr auto kLarger = [](auto a, auto b) { return a >= b || a != a ? a : b; };
constexpr auto kSmaller = [](auto a, auto b) { return a <= b || a != a ? a : b; };
constexpr auto kBoth = [](auto a, auto b) { return a && b; };
constexpr auto kEither = [](auto a, auto b) { return a || b; };
constexpr auto kOnlyOne = [](auto a, auto b) { return !a != !b; };
constexpr auto kFirstLargest = [](auto a, auto b) {
  return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
};
constexpr auto kFirstSmallest = [](auto a, auto b) {
  return b.value < a.value || (b.value == a.value && b.index < a.index) ? b : a;
};

template <class T>
Kernel logical(std::string_view op) {
  if (op == "land") return reduce_each<T, kBoth>;
  if (op == "lor") return reduce_each<T, kEither>;
  return op == "lxor" ? reduce_each<T, kOnlyOne> : nullptr;
}

template <class T>
Kernel extended(std::string_view op) {
  if (op == "sum") return reduce_each<T, kAdd>;
  if (op == "prod") return reduce_each<T, kMultiply>;
  if constexpr (std::is_floating_point_v<T>) {
    if (op == "max") return reduce_each<T, kLarger>;
    if (op == "min") return reduce_each<T, kSmaller>;
  }
  return nullptr;
}

template <class T>
Kernel located(std::string_view op) {
  if (op == "maxloc") return reduce_each<Located<T>, kFirstLargest>;
  return op == "minloc" ? reduce_each<Located<T>, kFirstSmallest> : nullptr;
}

}  // namespace

Kernel find_scalar_kernel(std::string_view element, std::string_view op) {
  constexpr std::pair<std::string_view, Kernel (*)(std::string_view)> kFamilies[] = {
      {"int8", logical<uint8_t>},
      {"uint8", logical<uint8_t>},
      {"int16", logical<uint16_t>},
      {"uint16", logical<uint16_t>},
      {"int32", logical<uint32_t>},
      {"uint32", logical<uint32_t>},
      {"int64", logical<uint64_t>},
      {"uint64", logical<uint64_t>},
      {"float128", extended<long double>},
      {"complex256", extended<std::complex<long double>>},
      {"int16 and index", located<int16_t>},
      {"int32 and index", located<int32_t>},
      {"int64 and index", located<int64_t>},
      {"float32 and index", located<float>},
      {"float64 and index", located<double>},
      {"float128 and index", located<long double>}};
  for (const auto& [name, family] : kFamilies) {
    if (name == element) return family(op);
  }
  return nullptr;
}

}  // namespace plait
