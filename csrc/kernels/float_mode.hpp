// The thread's floating-point mode. A program may flush subnormals to zero, or round another way,
// on some ranks and threads only, and their bits would then differ.
#pragma once

#include <cfenv>
#include <cstdint>

#include "kernels/kernels.hpp"

namespace plait {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kDefaultMode = 0x1f80, kModeBits = 0xffc0;  // the rest are status flags
inline uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(uint32_t(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kDefaultMode = 0, kModeBits = ~uint64_t{0};
inline uint64_t float_mode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
// Other processors have no mode that flushes subnormals, only those of rounding.
constexpr uint64_t kDefaultMode = FE_TONEAREST, kModeBits = ~uint64_t{0};
inline uint64_t float_mode() { return fegetround(); }
inline void set_float_mode(uint64_t mode) { fesetround(int(mode)); }
#endif

inline bool has_default_float_mode() { return (float_mode() & kModeBits) == kDefaultMode; }

// Compilers move arithmetic across a change of mode, but not out of a call through a pointer.
[[gnu::noinline]] void run_in_default_float_mode(Kernel kernel, const Operands& operands) {
  const volatile Kernel opaque = kernel;
  const uint64_t mode = float_mode();
  set_float_mode(kDefaultMode);
  opaque(operands);
  set_float_mode(mode);
}

}  // namespace
}  // namespace plait
