// The inner loops that move and reduce bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plait {

// A destination may be exactly a source. No other overlap is allowed, and no alignment is needed.
struct Operands {
  const std::byte* const* sources;
  size_t source_count;
  std::byte* const* destinations;
  size_t destination_count;
  size_t bytes;
  size_t divisor = 1;  // of a floating-point sum, before it is rounded to the element type
  // A bit for each destination that would leave the caches before its next use. It is written past
  // them, without first being read. This is a hint, and changes no result.
  uint64_t non_temporal = 0;
};

struct Copy {
  std::byte* to;
  const std::byte* from;
  bool non_temporal = false;
};
constexpr size_t kMaxCopies = 3;
// Below this a loop's preparations take longer than the library's copy.
constexpr size_t kLeastLoopBytes = 256;

using Kernel = void (*)(const Operands&);
using CopiesKernel = void (*)(const Copy* copies, size_t count, size_t bytes);

enum class Element { i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64, c64, c128 };
enum class Op { sum, prod, max, min, bit_and, bit_or, bit_xor };

// Takes NumPy's name of the element type. Throws std::invalid_argument if there is no such kernel.
// `vector_bytes` passes over this CPU's wider extensions; the bits are the same either way.
Kernel find_kernel(std::string_view element, std::string_view op, size_t vector_bytes = 64);

// Those of scalar.cpp, which `find_kernel` falls back on. Null if there is none.
Kernel find_scalar_kernel(std::string_view element, std::string_view op);

// Copies the one source to every destination. On some CPUs `memcpy` takes four times as long when
// its source and destination are aligned differently, as an array and a slot usually are.
extern const Kernel copy_kernel;

// Does equally long copies in one pass, so that their waits for memory overlap. A copy's
// destination may be the source of an earlier one, if it starts at a cache line.
extern const CopiesKernel copy_together;

[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, size_t bytes,
                                              bool non_temporal = false) {
  if (bytes >= kLeastLoopBytes) {
    const Copy copy{to, from, non_temporal};
    copy_together(&copy, 1, bytes);
  } else if (bytes) {
    __builtin_memcpy(to, from, bytes);
  }
}

// Between float16 and float32. Narrowing may be in place.
using Conversion = void (*)(std::byte* to, const std::byte* from, size_t elements);
extern const Conversion widen_halves, narrow_floats;

// What one instruction set offers.
struct Kernels {
  Kernel (*reduce)(Element, Op);
  Kernel copy;
  CopiesKernel copy_together;
  Conversion widen_halves, narrow_floats;
};
extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;

}  // namespace plait
