#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "kernels/kernels.hpp"

namespace plait {
namespace {

constexpr std::array<std::string_view, 14> kElements = {
    "int8",   "uint8",   "int16",    "uint16",  "int32",   "uint32",    "int64",
    "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
constexpr std::array<std::string_view, 7> kOps = {"sum", "prod", "max", "min", "and", "or", "xor"};

#if defined(__x86_64__)
// Older Clangs' __builtin_cpu_supports has no name for it. Asked once: a virtual machine traps it.
bool has_f16c() {
  static const bool found = [] {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  }();
  return found;
}
#endif

const Kernels& best_kernels() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && has_f16c()) return avx2_kernels;
#endif
  return portable_kernels;
}

const Kernels& best_reductions(size_t vector_bytes) {
  if (vector_bytes < 32) return portable_kernels;
#if defined(__x86_64__)
  // The processors before VBMI2 lower their clock for wide vectors.
  if (vector_bytes >= 64 && &best_kernels() == &avx2_kernels &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2")) {
    return avx512_kernels;
  }
#endif
  return best_kernels();
}

}  // namespace

Kernel find_kernel(std::string_view element, std::string_view op, size_t vector_bytes) {
  const auto element_at = std::ranges::find(kElements, element);
  const auto op_at = std::ranges::find(kOps, op);
  if (element_at != kElements.end() && op_at != kOps.end()) {
    const Kernel kernel = best_reductions(vector_bytes)
                              .reduce(static_cast<Element>(element_at - kElements.begin()),
                                      static_cast<Op>(op_at - kOps.begin()));
    if (kernel) return kernel;
  }
  if (const Kernel kernel = find_scalar_kernel(element, op)) return kernel;
  throw std::invalid_argument("no kernel for " + std::string(op) + " of " + std::string(element));
}

const Kernel copy_kernel = best_kernels().copy;
const CopiesKernel copy_together = best_kernels().copy_together;
const Conversion widen_halves = best_kernels().widen_halves;
const Conversion narrow_floats = best_kernels().narrow_floats;

}  // namespace plait
