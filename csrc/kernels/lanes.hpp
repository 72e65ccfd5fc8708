// How each element type is loaded into a vector for arithmetic, and stored again.
//
// This is compiled once per instruction set. All of it has internal linkage, so that the linker can
// never give one CPU another's code.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace plait {
namespace {

#if defined(__AVX512BW__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif

constexpr size_t kLineBytes = 64;

inline size_t bytes_to_next_line(const std::byte* at) {
  return -reinterpret_cast<uintptr_t>(at) % kLineBytes;
}

inline bool is_set(uint64_t bits, size_t index) { return index < 64 && bits >> index & 1; }

template <class T, size_t kBytes = kVectorBytes>
using Vector [[gnu::vector_size(kBytes)]] = T;

using Floats = Vector<float>;
using Words = Vector<uint32_t>;
using HalfWords = Vector<uint16_t, kVectorBytes / 2>;

template <class V>
V read(const std::byte* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
void write(std::byte* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Up to a vector's worth, padded with zeros. A lone number is common, and goes straight to a
// register: a load of what several smaller stores have just written must wait for them all.
[[gnu::noinline]] Vector<uint8_t> read_few(const std::byte* from, size_t bytes) {
  if (bytes == 4) return (Vector<uint8_t>)Words{read<uint32_t>(from)};
  if (bytes == 8) return (Vector<uint8_t>)Vector<uint64_t>{read<uint64_t>(from)};
  Vector<uint8_t> padded{};
  __builtin_memcpy(&padded, from, bytes);
  return padded;
}

inline void copy_few(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 4) return write(to, read<uint32_t>(from));
  if (bytes == 8) return write(to, read<uint64_t>(from));
  if (bytes) __builtin_memcpy(to, from, bytes);
}

// Round the caches, where the CPU can. The address must be aligned.
inline void write_non_temporal(std::byte* to, Vector<uint8_t> value) {
#if defined(__AVX512BW__)
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), (__m512i)value);
#elif defined(__AVX2__)
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), (__m256i)value);
#elif defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), (__m128i)value);
#else
  write(to, value);
#endif
}

// Without it, such writes could be seen after the signal that announces them.
inline void fence_non_temporal() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// A format turns kVectorBytes of memory into kVectors vectors, and back.
template <class T>
struct Plain {
  using Scalar = T;
  static constexpr size_t kVectors = 1;
  static void load(const std::byte* from, Vector<T>* to) { *to = read<Vector<T>>(from); }
  static void store(const Vector<T>* from, std::byte* to) { write(to, *from); }
};

// Even and odd elements go to separate vectors, which needs no shuffle.
struct BFloat16 {
  using Scalar = float;
  static constexpr size_t kVectors = 2;

  static void load(const std::byte* from, Floats* to) {
    const Words pairs = read<Words>(from);
    to[0] = (Floats)(pairs << 16);
    to[1] = (Floats)(pairs & 0xffff0000);
  }

  static void store(const Floats* from, std::byte* to) {
    write(to, round(from[0]) >> 16 | (round(from[1]) & 0xffff0000));
  }

  // To nearest even. A NaN made from bfloat16 operands has no low bits, so it cannot carry.
  static Words round(Floats value) {
    const Words bits = (Words)value;
    return bits + 0x7fff + (bits >> 16 & 1);
  }
};

struct Float16 {
  using Scalar = float;
  static constexpr size_t kVectors = 2;

  static void load(const std::byte* from, Floats* to) {
    for (size_t v = 0; v < 2; ++v) to[v] = widen(read<HalfWords>(from + v * sizeof(HalfWords)));
  }

  static void store(const Floats* from, std::byte* to) {
    for (size_t v = 0; v < 2; ++v) write(to + v * sizeof(HalfWords), narrow(from[v]));
  }

#if defined(__AVX512BW__)
  static Floats widen(HalfWords half) { return _mm512_maskz_cvtph_ps(0xffff, (__m256i)half); }
  static HalfWords narrow(Floats value) {
    return (HalfWords)_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT);
  }
#elif defined(__F16C__)
  static Floats widen(HalfWords half) { return _mm256_cvtph_ps((__m128i)half); }
  static HalfWords narrow(Floats value) {
    return (HalfWords)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
  }
#else
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static constexpr uint32_t kHalf = 0x3f000000;  // 0.5f: its last place is float16's least value

  static Floats widen(HalfWords half) {
    const Words bits = __builtin_convertvector(half, Words);
    const Words size = bits & 0x7fff;
    const Words normal = (size << 13) + kRebias;
    const Words subnormal = (Words)((Floats)(size | kHalf) - 0.5f);
    const Words wide = size >= 0x7c00 ? normal + kRebias : size < 0x400 ? subnormal : normal;
    return (Floats)(wide | (bits & 0x8000) << 16);
  }

  static HalfWords narrow(Floats value) {
    const Words bits = (Words)value;
    const Words size = bits & 0x7fffffff;
    const Words normal = (size - kRebias + 0xfff + (size >> 13 & 1)) >> 13;
    const Words subnormal = (Words)((Floats)size + 0.5f) - kHalf;
    const Words infinity = Words{} + 0x7c00;
    const Words nan = 0x7e00 | (size >> 13 & 0x3ff);
    const Words finite = size < kRebias + (1 << 23) ? subnormal : normal;
    const Words half = size > 0x7f800000 ? nan : size >= 0x47800000 ? infinity : finite;
    return __builtin_convertvector(half | (bits >> 16 & 0x8000), HalfWords);
  }
#endif
};

}  // namespace
}  // namespace plait
