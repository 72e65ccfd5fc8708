// Images as the kernels see them.
#pragma once

#include <cstdint>

namespace plait::pixels {

struct Span {
  int64_t first, count;
};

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

// Grey or RGB pixels in HWC, with no gap between the rows. It is not empty.
template <class Byte>
struct Picture {
  Byte* data;
  int64_t height, width, channels;

  int64_t pixels() const { return height * width; }
  int64_t bytes() const { return pixels() * channels; }
  operator Picture<const Byte>() const { return {data, height, width, channels}; }
};

using Source = Picture<const uint8_t>;
using Target = Picture<uint8_t>;

}  // namespace plait::pixels
