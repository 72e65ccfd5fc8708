// Which source pixels make each resized pixel along one axis, and with what weights.
#pragma once

#include <cstdint>
#include <vector>

#include "rows.h"

namespace plait::pixels {

// Pillow's precision for 8-bit images. The same pixels need the same roundings.
constexpr int kFractionBits = 22;

enum class Filter { kNearest, kBilinear, kBicubic, kArea, kLanczos };

struct Taps {
  Span used;                // the source pixels that any result reads
  std::vector<Span> spans;  // one for each result, counted from `used.first`
  // The weights of all the spans, one after the other.
  std::vector<double> weights;
  std::vector<int32_t> fixed_weights;
};

// For the `wanted` part of an axis that goes from `source` to `resized` pixels.
Taps make_taps(Filter filter, int64_t source, int64_t resized, Span wanted);

}  // namespace plait::pixels
