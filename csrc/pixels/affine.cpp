#include "affine.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "vectors.h"

namespace plait::pixels {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int kPointBits = 16;  // after the point, in the coordinates of nearest neighbours
constexpr double kFarthest = 32767;
constexpr int kRun = 128;  // pixels that are made at a time

// A straight line enters and leaves the source once. This fills the columns before and after.
template <int kChannels, class IsInside>
PLAIT_IN_LOOP inline Span fill_ends(const Warp& warp, uint8_t* row, int width, IsInside is_inside) {
  const auto fill = warp.fill;
  int first = 0, end = width;
  while (first < end && !is_inside(first)) std::memcpy(row + kChannels * first++, &fill, kChannels);
  while (first < end && !is_inside(end - 1)) std::memcpy(row + kChannels * --end, &fill, kChannels);
  return {first, end - first};
}

// Without rotation or shear, Pillow adds up its steps in double.
template <int kChannels>
void nearest_upright(const Warp warp, const Source source, const Target target) {
  const auto& m = warp.matrix;
  uint8_t* out = target.data;
  double y = m[5] + m[4] * 0.5;
  for (int64_t row = 0; row < target.height; ++row, y += m[4]) {
    const bool has_row = y >= 0 && y < source.height;
    const uint8_t* in = source.data + (has_row ? int64_t(y) : 0) * source.width * kChannels;
    double x = m[2] + m[0] * 0.5;
    for (int64_t column = 0; column < target.width; ++column, x += m[0], out += kChannels) {
      const bool is_inside = has_row && x >= 0 && x < source.width;
      std::memcpy(out, is_inside ? in + int64_t(x) * kChannels : warp.fill.data(), kChannels);
    }
  }
}

// Copies the pixels at these offsets. `last` is the largest of them.
template <int kChannels>
PLAIT_IN_LOOP inline void fetch(const Source source, const uint32_t* offsets, uint32_t last,
                                int count, uint8_t* out) {
  int i = 0;
  // Four bytes move faster than three, and the next pixel overwrites the spare one.
  if (kChannels == 3 && last + 4 <= source.bytes()) {
#pragma GCC unroll 8
    for (; i < count - 1; ++i) std::memcpy(out + int64_t{3} * i, source.data + offsets[i], 4);
  }
  for (; i < count; ++i) std::memcpy(out + kChannels * i, source.data + offsets[i], kChannels);
}

template <int kChannels>
void nearest(const Warp& warp, const Source source, const Target target) {
  const auto& m = warp.matrix;
  const auto fixed = [](double x) -> int64_t { return std::floor(x * (1 << kPointBits) + 0.5); };
  const int64_t x_step = fixed(m[0]), x_down = fixed(m[1]);
  const int64_t y_step = fixed(m[3]), y_down = fixed(m[4]);
  const int64_t x_start = fixed(m[2] + m[0] * 0.5 + m[1] * 0.5);
  const int64_t y_start = fixed(m[5] + m[3] * 0.5 + m[4] * 0.5);
  vectorised([=]() PLAIT_IN_LOOP {
    const uint32_t width = source.width, height = source.height;
    for (int64_t row = 0; row < target.height; ++row) {
      const int64_t x0 = x_start + row * x_down, y0 = y_start + row * y_down;
      uint8_t* out = target.data + row * target.width * kChannels;
      const Span inside = fill_ends<kChannels>(warp, out, target.width, [=](int x) PLAIT_IN_LOOP {
        return uint64_t(x0 + x * x_step) >> kPointBits < width &&
               uint64_t(y0 + x * y_step) >> kPointBits < height;
      });
      for (int first = inside.first, end = first + inside.count; first < end; first += kRun) {
        const int count = std::min(kRun, end - first);
        alignas(64) uint32_t offsets[kRun];
        uint32_t x = x0 + first * x_step, y = y0 + first * y_step, last = 0;
        for (int i = 0; i < count; ++i, x += uint32_t(x_step), y += uint32_t(y_step)) {
          offsets[i] = ((y >> kPointBits) * width + (x >> kPointBits)) * kChannels;
          last = offsets[i] > last ? offsets[i] : last;
        }
        fetch<kChannels>(source, offsets, last, count, out + first * kChannels);
      }
    }
  });
}

// The first of the two pixels about a position, and the share of the second.
PLAIT_IN_LOOP inline int split(double position, int extent, double& share) {
  const double centred = position - 0.5, last = extent - 1, positive = centred > 0 ? centred : 0;
  const double inside = positive < last ? positive : last;
  const int whole = inside, first = whole < extent - 2 ? whole : extent - 2;
  share = inside - first;
  return first;
}

// Finding, fetching and mixing are separate loops, so that the first and last are vectorised.
template <int kChannels, class X, class Y>
PLAIT_IN_LOOP inline void interpolate(const Source source, X x_at, Y y_at, int first, int count,
                                      uint8_t* out) {
  // Two neighbours are read as one word. Its spare bytes lie towards the other row of the two.
  constexpr int kSpare = kChannels == 3 ? 2 : 0, kWord = 2 * kChannels + kSpare;
  const int width = source.width, height = source.height;
  alignas(64) int pixels[kRun];
  alignas(64) double across[kRun], down[kRun];
  alignas(64) uint64_t upper[kRun], lower[kRun];
  alignas(64) uint32_t results[kRun];
  for (int i = 0; i < count; ++i) {
    const int left = split(x_at(first + i), width, across[i]);
    pixels[i] = split(y_at(first + i), height, down[i]) * width + left;
  }
  for (int i = 0; i < count; ++i) {
    const uint8_t* in = source.data + int64_t{pixels[i]} * kChannels;
    uint64_t above = 0, below = 0;
    std::memcpy(&above, in, kWord);
    std::memcpy(&below, in + width * kChannels - kSpare, kWord);
    upper[i] = above, lower[i] = below;
  }
  for (int i = 0; i < count; ++i) {
    const auto between = [&](uint64_t word, int byte) PLAIT_IN_LOOP {
      const int left = uint32_t(word >> 8 * (byte & ~3)) >> 8 * (byte & 3) & 255;
      byte += kChannels;
      const int right = uint32_t(word >> 8 * (byte & ~3)) >> 8 * (byte & 3) & 255;
      return left + (right - left) * across[i];
    };
    const auto level = [&](int channel) PLAIT_IN_LOOP {
      const double above = between(upper[i], channel), below = between(lower[i], channel + kSpare);
      return static_cast<int>(above + (below - above) * down[i]);
    };
    results[i] = kChannels == 1 ? level(0) : level(0) | level(1) << 8 | level(2) << 16;
  }
  for (int i = 0; i < count; ++i) {
    for (int c = 0; c < kChannels; ++c) out[kChannels * i + c] = results[i] >> 8 * c;
  }
}

template <int kChannels>
void bilinear(const Warp& warp, const Source source, const Target target) {
  vectorised([=]() PLAIT_IN_LOOP {
    const auto m = warp.matrix;
    const double width = source.width, height = source.height;
    for (int64_t row = 0; row < target.height; ++row) {
      const double y = row + 0.5;
      const auto x_at = [=](int x) PLAIT_IN_LOOP { return m[0] * (x + 0.5) + m[1] * y + m[2]; };
      const auto y_at = [=](int x) PLAIT_IN_LOOP { return m[3] * (x + 0.5) + m[4] * y + m[5]; };
      uint8_t* out = target.data + row * target.width * kChannels;
      const Span inside = fill_ends<kChannels>(warp, out, target.width, [=](int x) PLAIT_IN_LOOP {
        return x_at(x) >= 0 && x_at(x) < width && y_at(x) >= 0 && y_at(x) < height;
      });
      const int end = inside.first + inside.count;
      for (int next = inside.first; next < end; next += kRun) {
        // The last run starts early, to be whole vectors.
        const int count = std::min<int>({kRun, (end - next + 63) & ~63, end - int(inside.first)});
        const int first = std::min(next, end - count);
        interpolate<kChannels>(source, x_at, y_at, first, count, out + first * kChannels);
      }
    }
  });
}

template <int kChannels>
void warp_pixels(const Warp& warp, Source source, Target target) {
  if (warp.is_bilinear) return bilinear<kChannels>(warp, source, target);
  const bool is_upright = warp.matrix[1] == 0 && warp.matrix[3] == 0;
  (is_upright ? nearest_upright<kChannels>(warp, source, target)
              : nearest<kChannels>(warp, source, target));
}

}  // namespace

bool warp_affine(const Warp& warp, Source source, Target target) {
  const auto& m = warp.matrix;
  if (std::min(source.height, source.width) < 2) return false;
  if (std::max({source.height, source.width, target.height, target.width}) > kFarthest)
    return false;
  for (const double x : {int64_t{0}, target.width}) {
    for (const double y : {int64_t{0}, target.height}) {
      const double across = m[0] * x + m[1] * y + m[2], down = m[3] * x + m[4] * y + m[5];
      if (!(std::abs(across) < kFarthest && std::abs(down) < kFarthest)) return false;
    }
  }
  source.channels == 1 ? warp_pixels<1>(warp, source, target)
                       : warp_pixels<3>(warp, source, target);
  return true;
}

}  // namespace plait::pixels
