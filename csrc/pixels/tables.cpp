#include "tables.h"

#include "vectors.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace plait::pixels {
namespace {

template <class T>
PLAIT_IN_LOOP inline void map_each(const uint8_t* in, int64_t step, const T* table,
                                   T* __restrict out, int64_t pixels) {
#pragma GCC unroll 8
  for (int64_t pixel = 0; pixel < pixels; ++pixel) out[pixel] = table[in[pixel * step]];
}

#if defined(__x86_64__)
constexpr int kLanes = 64;
// Fewer do not repay taking the table apart.
constexpr int64_t kFewestToShuffle = 2048;

// For one channel of RGB. Each byte of the entries has a table of its own, which fits in four
// registers. Returns how many pixels it has mapped.
template <class T>
[[PLAIT_AVX512]] int64_t map_by_shuffles(const uint8_t* in, const T* table, T* out,
                                         int64_t pixels) {
  constexpr int kBytes = sizeof(T), kPerQuarter = 16 / kBytes;
  alignas(64) uint8_t parts[kBytes][256], places[kLanes];
  for (int byte = 0; byte < kBytes; ++byte) {
    for (int level = 0; level < 256; ++level) parts[byte][level] = table[level] >> 8 * byte;
  }
  // Unpacking works within quarters of a vector, so the pixels are fetched in the order it undoes.
  for (int lane = 0; lane < kLanes; ++lane) {
    const int quarter = lane / 16, vector = lane % 16 / kPerQuarter;
    places[lane] = 3 * ((4 * vector + quarter) * kPerQuarter + lane % kPerQuarter);
  }
  const __m512i place = _mm512_load_si512(places);
  const __mmask64 is_in_third = _mm512_movepi8_mask(place);
  int64_t done = 0;
  // The loads reach into the next pixel, so there must be one.
  for (; done + kLanes < pixels; done += kLanes, in += 3 * kLanes) {
    const __m512i early =
        _mm512_permutex2var_epi8(_mm512_loadu_si512(in), place, _mm512_loadu_si512(in + 64));
    const __m512i levels =
        _mm512_mask_permutexvar_epi8(early, is_in_third, place, _mm512_loadu_si512(in + 128));
    const __mmask64 is_high = _mm512_movepi8_mask(levels);
    __m512i words[kBytes];
    for (int byte = 0; byte < kBytes; byte += 2) {
      __m512i found[2];
      for (int i = 0; i < 2; ++i) {
        const auto* part = reinterpret_cast<const __m512i*>(parts[byte + i]);
        found[i] =
            _mm512_mask_blend_epi8(is_high, _mm512_permutex2var_epi8(part[0], levels, part[1]),
                                   _mm512_permutex2var_epi8(part[2], levels, part[3]));
      }
      words[byte] = _mm512_unpacklo_epi8(found[0], found[1]);
      words[byte + 1] = _mm512_unpackhi_epi8(found[0], found[1]);
    }
    for (int half = 0; half < 2; ++half) {
      T* first = out + done + half * kLanes / 2;
      if constexpr (kBytes == 2) {
        _mm512_storeu_si512(first, words[half]);
      } else {
        _mm512_storeu_si512(first, _mm512_unpacklo_epi16(words[half], words[half + 2]));
        _mm512_storeu_si512(first + 16, _mm512_unpackhi_epi16(words[half], words[half + 2]));
      }
    }
  }
  return done;
}
#endif

}  // namespace

template <class T>
void map_plane(const uint8_t* in, int64_t step, const T* table, T* out, int64_t pixels) {
  if (step != 3) return map_each(in, step, table, out, pixels);
  int64_t done = 0;
#if defined(__x86_64__)
  if (vectors_in_use == Vectors::kAvx512 && pixels >= kFewestToShuffle) {
    done = map_by_shuffles(in, table, out, pixels);
  }
#endif
  // With RGB's step as a constant, the unrolled loop computes no addresses.
  map_each(in + 3 * done, 3, table, out + done, pixels - done);
}

template void map_plane(const uint8_t*, int64_t, const uint16_t*, uint16_t*, int64_t);
template void map_plane(const uint8_t*, int64_t, const uint32_t*, uint32_t*, int64_t);

}  // namespace plait::pixels
