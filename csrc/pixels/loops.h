// The two loops in which resampling 8-bit images spends its time.
#pragma once

#include <cstdint>

#include "taps.h"

namespace plait::pixels {

// Dense rows of `width` elements that start `step` elements apart.
template <class T>
struct Rows {
  T* data;
  int64_t height, width, step;

  T* operator[](int64_t row) const { return data + row * step; }
  Rows part(Span rows, Span columns) const {
    return {(*this)[rows.first] + columns.first, rows.count, columns.count, step};
  }
  operator Rows<const T>() const { return {data, height, width, step}; }
};

struct Loops {
  // Each row of the target becomes a weighted sum of rows of the source.
  void (*blend)(Rows<const uint8_t> source, const Taps& taps, Rows<uint8_t> target);
  void (*transpose)(Rows<const uint8_t> source, Rows<uint8_t> target);
};

// The fastest that this CPU can run, unless the portable ones are asked for.
Loops find_loops(bool portable);

}  // namespace plait::pixels
