// The two loops in which resampling 8-bit images spends its time.
#pragma once

#include <cstdint>

#include "taps.h"

namespace plait::pixels {

struct Loops {
  // Each row of the target becomes a weighted sum of rows of the source.
  void (*blend)(Rows<const uint8_t> source, const Taps& taps, Rows<uint8_t> target);
  void (*transpose)(Rows<const uint8_t> source, Rows<uint8_t> target);
};

// For the vectors in use.
Loops find_loops();

}  // namespace plait::pixels
