#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

#include "kernels/kernels.hpp"

namespace plait {
namespace {

constexpr std::array<std::string_view, 14> kElements = {
    "int8",   "uint8",   "int16",    "uint16",  "int32",   "uint32",    "int64",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
constexpr std::array<std::string_view, 7> kOps = {"sum", "prod", "max", "min", "and", "or", "xor"};

// Small enough that the source stays in the first-level cache between destinations.
constexpr size_t kFanOutBytes = 8 << 10;

auto best_table([[maybe_unused]] bool portable) {
#if defined(__x86_64__)
  if (!portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c")) {
    return avx2::kernel_for;
  }
#endif
  return portable::kernel_for;
}

}  // namespace

Kernel find_kernel(std::string_view element, std::string_view op, bool portable) {
  const auto element_at = std::ranges::find(kElements, element);
  const auto op_at = std::ranges::find(kOps, op);
  if (element_at != kElements.end() && op_at != kOps.end()) {
    const Kernel kernel = best_table(portable)(static_cast<Element>(element_at - kElements.begin()),
                                               static_cast<Op>(op_at - kOps.begin()));
    if (kernel) return kernel;
  }
  throw std::invalid_argument("no kernel for " + std::string(op) + " of " + std::string(element));
}

void copy_bytes(const Operands& operands) {
  const std::byte* source = operands.sources[0];
  const size_t piece = operands.destination_count == 1 ? operands.bytes : kFanOutBytes;
  for (size_t at = 0; at < operands.bytes; at += piece) {
    for (size_t d = 0; d < operands.destination_count; ++d) {
      std::byte* destination = operands.destinations[d];
      if (destination == source) continue;
      std::memcpy(destination + at, source + at, std::min(piece, operands.bytes - at));
    }
  }
}

}  // namespace plait
