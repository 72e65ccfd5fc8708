// One reduction loop for every type and op, compiled once per instruction set (PLAIT_KERNELS).
#include <type_traits>

#include "kernels/kernels.hpp"
#include "kernels/lanes.hpp"

namespace plait {
namespace {

// Small enough that a source stays in the first-level cache between its destinations.
constexpr size_t kFanOutBytes = 4 << 10;

constexpr size_t kLineBytes = 64;
// A slot's lines were last read by another core. Asking for them ahead overlaps their hand-over.
constexpr size_t kClaimAheadBytes = 1 << 10;

struct Sum {
  static auto apply(auto a, auto b) { return a + b; }
};
struct Prod {
  static auto apply(auto a, auto b) { return a * b; }
};
struct Max {
  static auto apply(auto a, auto b) { return (a >= b) | (a != a) ? a : b; }
};
struct Min {
  static auto apply(auto a, auto b) { return (a <= b) | (a != a) ? a : b; }
};
struct And {
  static auto apply(auto a, auto b) { return a & b; }
};
struct Or {
  static auto apply(auto a, auto b) { return a | b; }
};
struct Xor {
  static auto apply(auto a, auto b) { return a ^ b; }
};
struct ComplexProd {
  static auto apply(auto a, auto b) {
    auto product = a;
    for (size_t re = 0, im = 1; im < sizeof a / sizeof a[0]; re += 2, im += 2) {
      product[re] = a[re] * b[re] - a[im] * b[im];
      product[im] = a[re] * b[im] + a[im] * b[re];
    }
    return product;
  }
};

// The loads of one stride are all done before its stores, so a destination may be a source.
template <class Format, class Combine, size_t kSteps>
struct Stride {
  using Scalar = typename Format::Scalar;
  static constexpr size_t kBytes = kSteps * kVectorBytes;
  static constexpr size_t kVectors = kSteps * Format::kVectors;

  Vector<Scalar> values[kVectors];

  [[gnu::always_inline]] explicit Stride(const std::byte* from) {
    for (size_t step = 0; step < kSteps; ++step) {
      Format::load(from + step * kVectorBytes, values + step * Format::kVectors);
    }
  }

  [[gnu::always_inline]] void combine(const std::byte* from) {
    const Stride other(from);
    for (size_t v = 0; v < kVectors; ++v) values[v] = Combine::apply(values[v], other.values[v]);
  }

  [[gnu::always_inline]] void divide(size_t divisor) {
    if constexpr (std::is_floating_point_v<Scalar> && std::is_same_v<Combine, Sum>) {
      if (divisor == 1) return;
      for (auto& value : values) value /= static_cast<Scalar>(divisor);
    }
  }

  [[gnu::always_inline]] void store(std::byte* to) const {
    for (size_t step = 0; step < kSteps; ++step) {
      Format::store(values + step * Format::kVectors, to + step * kVectorBytes);
    }
  }
};

// Does the whole strides. With the counts known to the compiler, the pointers stay in registers.
template <class Wide, size_t kSources = 0, size_t kDestinations = 0>
size_t reduce_strides(const Operands& operands) {
  const auto [sources, any_sources, destinations, any_destinations, bytes, divisor] = operands;
  const std::byte* const first[] = {sources[0], sources[kSources > 1]};
  std::byte* const last[] = {destinations[0], destinations[kDestinations > 1]};
  const auto from = kSources ? first : sources;
  const auto to = kDestinations ? last : destinations;
  size_t at = 0;
  for (; at + Wide::kBytes <= bytes; at += Wide::kBytes) {
    Wide total(from[0] + at);
    for (size_t s = 1; s < (kSources ? kSources : any_sources); ++s) total.combine(from[s] + at);
    total.divide(divisor);
    for (size_t d = 0; d < (kDestinations ? kDestinations : any_destinations); ++d) {
      total.store(to[d] + at);
    }
  }
  return at;
}

template <class Format, class Combine>
void reduce(const Operands& operands) {
  const auto [sources, source_count, destinations, destination_count, bytes, divisor] = operands;
  using Wide = Stride<Format, Combine, 4 / Format::kVectors>;
  size_t at = std::is_same_v<Combine, Sum> && source_count == 2 && destination_count == 2
                  ? reduce_strides<Wide, 2, 2>(operands)
                  : reduce_strides<Wide>(operands);
  // The tail goes through the same arithmetic, so an element's bits do not depend on its place.
  for (; at < bytes; at += kVectorBytes) {
    const size_t length = bytes - at < kVectorBytes ? bytes - at : kVectorBytes;
    std::byte padded[kVectorBytes] = {};
    __builtin_memcpy(padded, sources[0] + at, length);
    Stride<Format, Combine, 1> total(padded);
    for (size_t s = 1; s < source_count; ++s) {
      __builtin_memcpy(padded, sources[s] + at, length);
      total.combine(padded);
    }
    total.divide(divisor);
    total.store(padded);
    for (size_t d = 0; d < destination_count; ++d) {
      __builtin_memcpy(destinations[d] + at, padded, length);
    }
  }
}

template <class Ordered, class Wrapping = Ordered>
Kernel arithmetic(Op op) {
  if (op == Op::sum) return reduce<Wrapping, Sum>;
  if (op == Op::prod) return reduce<Wrapping, Prod>;
  if (op == Op::max) return reduce<Ordered, Max>;
  if (op == Op::min) return reduce<Ordered, Min>;
  return nullptr;
}

template <class T>
Kernel integer(Op op) {
  if (op == Op::bit_and) return reduce<Plain<uint8_t>, And>;
  if (op == Op::bit_or) return reduce<Plain<uint8_t>, Or>;
  if (op == Op::bit_xor) return reduce<Plain<uint8_t>, Xor>;
  return arithmetic<Plain<T>, Plain<std::make_unsigned_t<T>>>(op);
}

template <class T>
Kernel complex(Op op) {
  if (op == Op::sum) return reduce<Plain<T>, Sum>;
  if (op == Op::prod) return reduce<Plain<T>, ComplexProd>;
  return nullptr;
}

Kernel reduce_kernel(Element element, Op op) {
  // In the order of Element.
  constexpr Kernel (*kFamilies[])(Op) = {
      integer<int8_t>,      integer<uint8_t>,         integer<int16_t>,
      integer<uint16_t>,    integer<int32_t>,         integer<uint32_t>,
      integer<int64_t>,     integer<uint64_t>,        arithmetic<Float16>,
      arithmetic<BFloat16>, arithmetic<Plain<float>>, arithmetic<Plain<double>>,
      complex<float>,       complex<double>};
  return kFamilies[static_cast<size_t>(element)](op);
}

void copy(const Operands& operands) {
  const auto [sources, _, destinations, destination_count, bytes, divisor] = operands;
  using Wide = Stride<Plain<uint8_t>, Or, 4>;
  const std::byte* from = sources[0];
  const size_t whole = bytes / Wide::kBytes * Wide::kBytes;
  for (size_t begin = 0; begin < bytes; begin += kFanOutBytes) {
    const size_t end = begin + kFanOutBytes < whole ? begin + kFanOutBytes : whole;
    for (size_t d = 0; d < destination_count; ++d) {
      std::byte* to = destinations[d];
      if (to == from) continue;
      for (size_t at = begin; at < end; at += Wide::kBytes) {
        if (at + kClaimAheadBytes < whole) {
          for (size_t line = 0; line < Wide::kBytes; line += kLineBytes) {
            __builtin_prefetch(to + at + kClaimAheadBytes + line, 1);
          }
        }
        Wide(from + at).store(to + at);
      }
      if (begin + kFanOutBytes >= bytes) __builtin_memcpy(to + end, from + end, bytes - end);
    }
  }
}

void stream(const Operands& operands) {
  const auto [sources, _, destinations, destination_count, bytes, divisor] = operands;
  const std::byte* from = sources[0];
  for (size_t d = 0; d < destination_count; ++d) {
    std::byte* to = destinations[d];
    if (to == from) continue;
    const size_t to_next_line = -reinterpret_cast<uintptr_t>(to) % kLineBytes;
    size_t at = to_next_line < bytes ? to_next_line : bytes;
    __builtin_memcpy(to, from, at);
    for (; at + kLineBytes <= bytes; at += kLineBytes) {
      for (size_t part = at; part < at + kLineBytes; part += kVectorBytes) {
        write_through(to + part, read<Vector<uint8_t>>(from + part));
      }
    }
    __builtin_memcpy(to + at, from + at, bytes - at);
  }
  finish_writing_through();
}

}  // namespace

constinit const Kernels PLAIT_KERNELS{reduce_kernel, copy, stream};

}  // namespace plait
