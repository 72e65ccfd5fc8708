// Compiles a loop once for each width of vectors, and picks among them when it runs.
#pragma once

#include <algorithm>
#include <atomic>

namespace plait::pixels {

// All give the same bits.
enum class Vectors { kPortable, kAvx2, kAvx512 };

inline Vectors widest_vectors() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  // With VBMI come byte shuffles, and processors that do not slow down for wide vectors.
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return Vectors::kAvx512;
  }
  if (__builtin_cpu_supports("avx2")) return Vectors::kAvx2;
#endif
  return Vectors::kPortable;
}

inline std::atomic<Vectors> vectors_in_use = widest_vectors();

// For the tests, which run every form that the CPU can.
inline void limit_vectors(Vectors widest) { vectors_in_use = std::min(widest, widest_vectors()); }

// Only code that is inlined into the loop gets its instructions.
#define PLAIT_IN_LOOP __attribute__((always_inline))

#if defined(__x86_64__)
#define PLAIT_AVX512 gnu::target("avx512vbmi,avx512bw,avx512dq,avx512vl")

template <class Loop>
[[gnu::target("avx2")]] void with_avx2(Loop loop) {
  loop();
}

template <class Loop>
[[PLAIT_AVX512]] void with_avx512(Loop loop) {
  loop();
}
#endif

template <class Loop>
void vectorised(Loop loop) {
#if defined(__x86_64__)
  if (vectors_in_use == Vectors::kAvx512) return with_avx512(loop);
  if (vectors_in_use == Vectors::kAvx2) return with_avx2(loop);
#endif
  loop();
}

}  // namespace plait::pixels
