// One reduction loop for every type and op, compiled once per instruction set (PLAIT_KERNELS).
#include <type_traits>

#include "kernels/copy.hpp"
#include "kernels/float_mode.hpp"
#include "kernels/kernels.hpp"
#include "kernels/lanes.hpp"

namespace plait {
namespace {

constexpr size_t kLargestElementBytes = 16, kPageBytes = 4096;

struct Sum {
  static auto apply(auto a, auto b) { return a + b; }
};
struct Prod {
  static auto apply(auto a, auto b) { return a * b; }
};
struct Max {
  static auto apply(auto a, auto b) { return ((a >= b) | (a != a)) ? a : b; }
};
struct Min {
  static auto apply(auto a, auto b) { return ((a <= b) | (a != a)) ? a : b; }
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

  [[gnu::always_inline]] void store_non_temporal(std::byte* to) const {
    std::byte packed[kBytes];
    store(packed);
    for (size_t at = 0; at < kBytes; at += kVectorBytes) {
      write_non_temporal(to + at, read<Vector<uint8_t>>(packed + at));
    }
  }
};

// Does the whole strides from `at` on, and returns their end. With the counts known to the
// compiler, the pointers stay in registers.
template <class Wide, size_t kSources = 0, size_t kDestinations = 0>
[[gnu::always_inline]] inline size_t reduce_strides(const Operands& operands, size_t at,
                                                    uint64_t non_temporal) {
  const auto [sources, any_sources, destinations, any_destinations, bytes, divisor, _] = operands;
  const std::byte* const first[] = {sources[0], sources[kSources > 1]};
  std::byte* const last[] = {destinations[0], destinations[kDestinations > 1]};
  const auto from = kSources ? first : sources;
  const auto to = kDestinations ? last : destinations;
  for (; at + Wide::kBytes <= bytes; at += Wide::kBytes) {
    Wide total(from[0] + at);
    for (size_t s = 1; s < (kSources ? kSources : any_sources); ++s) total.combine(from[s] + at);
    total.divide(divisor);
    for (size_t d = 0; d < (kDestinations ? kDestinations : any_destinations); ++d) {
      is_set(non_temporal, d) ? total.store_non_temporal(to[d] + at) : total.store(to[d] + at);
    }
  }
  return at;
}

// The ends go through the same arithmetic, so an element's bits do not depend on its place.
template <class Format, class Combine>
[[gnu::noinline]] void reduce_padded(const Operands& operands, size_t at, size_t end) {
  const auto [sources, source_count, destinations, destination_count, _, divisor, non_temporal] =
      operands;
  for (; at < end; at += kVectorBytes) {
    const size_t length = end - at < kVectorBytes ? end - at : kVectorBytes;
    std::byte padded[kVectorBytes];
    write(padded, read_few(sources[0] + at, length));
    Stride<Format, Combine, 1> total(padded);
    for (size_t s = 1; s < source_count; ++s) {
      write(padded, read_few(sources[s] + at, length));
      total.combine(padded);
    }
    total.divide(divisor);
    total.store(padded);
    for (size_t d = 0; d < destination_count; ++d) {
      copy_few(destinations[d] + at, padded, length);
    }
  }
}

struct NonTemporal {
  size_t head = 0;  // before the first whole line
  uint64_t destinations = 0;
};

// Several destinations are written past the caches only if all operands lie alike in their pages;
// see copy_all.
NonTemporal find_non_temporal(const Operands& operands) {
  if (!operands.non_temporal) return {};
  const std::byte* first = operands.destinations[__builtin_ctzll(operands.non_temporal)];
  const size_t head = bytes_to_next_line(first);
  if (head % kLargestElementBytes || head > operands.bytes) return {};
  uintptr_t differences = 0;
  for (size_t s = 0; s < operands.source_count; ++s) {
    differences |= uintptr_t(first) ^ uintptr_t(operands.sources[s]);
  }
  for (size_t d = 0; d < operands.destination_count; ++d) {
    differences |= uintptr_t(first) ^ uintptr_t(operands.destinations[d]);
  }
  const uint64_t only_first = operands.non_temporal & -operands.non_temporal;
  return {head, differences % kPageBytes ? only_first : operands.non_temporal};
}

template <class Format, class Combine>
void reduce(const Operands& operands) {
  using Wide = Stride<Format, Combine, 4 / Format::kVectors>;
  if (std::is_floating_point_v<typename Format::Scalar> && !has_default_float_mode()) {
    return run_in_default_float_mode(reduce<Format, Combine>, operands);
  }
  if (operands.bytes < Wide::kBytes)
    return reduce_padded<Format, Combine>(operands, 0, operands.bytes);
  const auto [head, non_temporal] = find_non_temporal(operands);
  if (head) reduce_padded<Format, Combine>(operands, 0, head);
  const bool is_pair = operands.source_count == 2 && operands.destination_count == 2;
  const size_t at = !(std::is_same_v<Combine, Sum> && is_pair)
                        ? reduce_strides<Wide>(operands, head, non_temporal)
                    : non_temporal ? reduce_strides<Wide, 2, 2>(operands, head, non_temporal)
                                   : reduce_strides<Wide, 2, 2>(operands, 0, 0);
  if (at < operands.bytes) reduce_padded<Format, Combine>(operands, at, operands.bytes);
  if (non_temporal) fence_non_temporal();
}

template <class Ordered, class Wrapping = Ordered>
Kernel arithmetic(Op op) {
  if (op == Op::sum) return reduce<Wrapping, Sum>;
  if (op == Op::prod) return reduce<Wrapping, Prod>;
  if (op == Op::max) return reduce<Ordered, Max>;
  if (op == Op::min) return reduce<Ordered, Min>;
  return nullptr;
}

#if defined(__AVX512BW__)
// Only 16-bit floats take more arithmetic than memory can feed, and gain from wider vectors.
Kernel reduce_kernel(Element element, Op op) {
  if (element == Element::f16) return arithmetic<Float16>(op);
  return element == Element::bf16 ? arithmetic<BFloat16>(op) : avx2_kernels.reduce(element, op);
}
#else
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
#endif

template <bool kWidens>
void convert_all(const Operands& operands) {
  constexpr size_t kElements = kVectorBytes / 2, kFrom = kWidens ? 2 : 4, kTo = 6 - kFrom;
  const auto convert = [](std::byte* to, const std::byte* from) {
    Floats values[2];
    for (size_t v = 0; !kWidens && v < 2; ++v) values[v] = read<Floats>(from + v * kVectorBytes);
    kWidens ? Float16::load(from, values) : Float16::store(values, to);
    for (size_t v = 0; kWidens && v < 2; ++v) write(to + v * kVectorBytes, values[v]);
  };
  const std::byte* from = operands.sources[0];
  std::byte* to = operands.destinations[0];
  size_t left = operands.bytes / kFrom;
  for (; left >= kElements; left -= kElements, from += kElements * kFrom, to += kElements * kTo) {
    convert(to, from);
  }
  std::byte padded[2 * kVectorBytes]{};
  copy_few(padded, from, left * kFrom);
  convert(padded, padded);
  copy_few(to, padded, left * kTo);
}

template <bool kWidens>
void conversion(std::byte* to, const std::byte* from, size_t elements) {
  run_in_default_float_mode(convert_all<kWidens>, {&from, 1, &to, 1, elements * (kWidens ? 2 : 4)});
}

}  // namespace

constinit const Kernels PLAIT_KERNELS{reduce_kernel, copy_to_all, copy_all, conversion<true>,
                                      conversion<false>};

}  // namespace plait
