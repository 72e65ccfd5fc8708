#include "loops.h"

#include <algorithm>
#include <cstring>

#include "vectors.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace plait::pixels {
namespace {

constexpr int32_t kHalf = 1 << (kFractionBits - 1);

// The compiler vectorises the innermost loops.
void blend_portable(Rows<const uint8_t> source, const Taps& taps, Rows<uint8_t> target) {
  constexpr int64_t kBlock = 256;
  const int32_t* weights = taps.fixed_weights.data();
  for (int64_t row = 0; row < target.height; ++row) {
    const Span span = taps.spans[row];
    for (int64_t left = 0; left < target.width; left += kBlock) {
      const int64_t count = std::min(kBlock, target.width - left);
      int32_t sums[kBlock];
      std::fill_n(sums, count, kHalf);
      for (int64_t tap = 0; tap < span.count; ++tap) {
        const uint8_t* in = source[span.first + tap] + left;
        for (int64_t i = 0; i < count; ++i) sums[i] += in[i] * weights[tap];
      }
      uint8_t* out = target[row] + left;
      for (int64_t i = 0; i < count; ++i) out[i] = std::clamp(sums[i] >> kFractionBits, 0, 255);
    }
    weights += span.count;
  }
}

void transpose_portable(Rows<const uint8_t> source, Rows<uint8_t> target) {
  for (int64_t row = 0; row < target.height; ++row) {
    for (int64_t column = 0; column < target.width; ++column) {
      target[row][column] = source[column][row];
    }
  }
}

#if defined(__x86_64__)
// Where the vectors do not divide an extent, the last one overlaps the one before it.
constexpr int64_t kVector = 32, kHalfVector = 16;
// About the forms without a mask, GCC 12 warns wrongly.
constexpr __mmask16 kAllLanes = 0xFFFF;

[[gnu::target("avx2")]] inline __m256i load_vector(const uint8_t* bytes) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
}

[[gnu::target("avx2")]] void blend_avx2(Rows<const uint8_t> source, const Taps& taps,
                                        Rows<uint8_t> target) {
  if (target.width < kVector) return blend_portable(source, taps, target);
  // Shuffle q widens bytes 4q to 4q + 3 of each half, which is the order that packing undoes.
  __m256i widen[4];
  for (int q = 0; q < 4; ++q) {
    widen[q] = _mm256_add_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3),
                                _mm256_set1_epi32(0x80808000 + 4 * q));
  }
  const int32_t* weights = taps.fixed_weights.data();
  for (int64_t row = 0; row < target.height; ++row) {
    const Span span = taps.spans[row];
    for (int64_t next = 0; next < target.width; next += kVector) {
      const int64_t left = std::min(next, target.width - kVector);
      __m256i sums[4];
      for (__m256i& sum : sums) sum = _mm256_set1_epi32(kHalf);
      for (int64_t tap = 0; tap < span.count; ++tap) {
        const __m256i bytes = load_vector(source[span.first + tap] + left);
        const __m256i weight = _mm256_set1_epi32(weights[tap]);
        for (int q = 0; q < 4; ++q) {
          const __m256i wide = _mm256_shuffle_epi8(bytes, widen[q]);
          sums[q] = _mm256_add_epi32(sums[q], _mm256_mullo_epi32(wide, weight));
        }
      }
      for (__m256i& sum : sums) sum = _mm256_srai_epi32(sum, kFractionBits);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(target[row] + left),
                          _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                              _mm256_packs_epi32(sums[2], sums[3])));
    }
    weights += span.count;
  }
}

// So many times 32 bytes of one row.
template <int kCount>
[[PLAIT_AVX512]] PLAIT_IN_LOOP inline void blend_part(const uint8_t* in, int64_t step,
                                                      const int32_t* weights, int64_t taps,
                                                      uint8_t* out) {
  __m512i sums[2 * kCount];
  for (__m512i& sum : sums) sum = _mm512_set1_epi32(kHalf);
  for (int64_t tap = 0; tap < taps; ++tap, in += step) {
    const __m512i weight = _mm512_set1_epi32(weights[tap]);
    for (int i = 0; i < 2 * kCount; ++i) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in) + i);
      const __m512i wide = _mm512_maskz_cvtepu8_epi32(kAllLanes, bytes);
      sums[i] = _mm512_add_epi32(sums[i], _mm512_mullo_epi32(wide, weight));
    }
  }
  for (__m512i& sum : sums) sum = _mm512_maskz_srai_epi32(kAllLanes, sum, kFractionBits);
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0);
  for (int i = 0; i < kCount; ++i) {
    const __m512i words = _mm512_packs_epi32(sums[2 * i], sums[2 * i + 1]);
    const __m512i bytes =
        _mm512_maskz_permutexvar_epi32(kAllLanes, order, _mm512_packus_epi16(words, words));
    std::memcpy(out + i * kVector, &bytes, kVector);
  }
}

[[PLAIT_AVX512]] void blend_avx512(Rows<const uint8_t> source, const Taps& taps,
                                   Rows<uint8_t> target) {
  if (target.width < kVector) return blend_portable(source, taps, target);
  const int32_t* weights = taps.fixed_weights.data();
  for (int64_t row = 0; row < target.height; ++row) {
    const Span span = taps.spans[row];
    const uint8_t* in = source[span.first];
    int64_t next = 0;
    for (; next + 3 * kVector <= target.width; next += 3 * kVector) {
      blend_part<3>(in + next, source.step, weights, span.count, target[row] + next);
    }
    for (; next < target.width; next += kVector) {
      const int64_t left = std::min(next, target.width - kVector);
      blend_part<1>(in + left, source.step, weights, span.count, target[row] + left);
    }
    weights += span.count;
  }
}

// Four perfect shuffles transpose 16 by 16 bytes. Each half of the vectors holds such a square.
[[gnu::target("avx2")]] inline void transpose_squares(Rows<const uint8_t> source,
                                                      Rows<uint8_t> target) {
  __m256i rows[2][kHalfVector];
#pragma GCC unroll 16
  for (int i = 0; i < kHalfVector; ++i) rows[0][i] = load_vector(source[i]);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    const __m256i* before = rows[round % 2];
    __m256i* after = rows[1 - round % 2];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      after[2 * i] = _mm256_unpacklo_epi8(before[i], before[i + 8]);
      after[2 * i + 1] = _mm256_unpackhi_epi8(before[i], before[i + 8]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kHalfVector; ++i) {
    _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(target[kHalfVector + i]),
                         reinterpret_cast<__m128i*>(target[i]), rows[0][i]);
  }
}

[[gnu::target("avx2")]] void transpose_avx2(Rows<const uint8_t> source, Rows<uint8_t> target) {
  if (source.height < kHalfVector || source.width < kVector) {
    return transpose_portable(source, target);
  }
  for (int64_t top = 0; top < source.height; top += kHalfVector) {
    const Span rows{std::min(top, source.height - kHalfVector), kHalfVector};
    for (int64_t left = 0; left < source.width; left += kVector) {
      const Span columns{std::min(left, source.width - kVector), kVector};
      transpose_squares(source.part(rows, columns), target.part(columns, rows));
    }
  }
}
#endif

}  // namespace

Loops find_loops() {
#if defined(__x86_64__)
  if (vectors_in_use == Vectors::kAvx512) return {blend_avx512, transpose_avx2};
  if (vectors_in_use == Vectors::kAvx2) return {blend_avx2, transpose_avx2};
#endif
  return {blend_portable, transpose_portable};
}

}  // namespace plait::pixels
