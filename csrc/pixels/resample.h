// Resizes an image with Pillow's arithmetic, computing only a window of the result.
#pragma once

#include <cstdint>

#include "loops.h"
#include "taps.h"

namespace plait::pixels {

struct Resampling {
  Filter filter;
  int64_t channels;
  int64_t height, width;  // of the whole resized image
  int64_t top, left;      // of the target within it
  Loops loops;
};

// Enough for any source and target up to these sizes, in pixels.
int64_t scratch_elements(int64_t source_height, int64_t source_width, int64_t target_height,
                         int64_t target_width, int64_t channels);

// Rows hold their channels interleaved. Neither image is empty. T is uint8_t or float.
template <class T>
void resample(const Resampling& job, Rows<const T> source, Rows<T> target, T* scratch);

}  // namespace plait::pixels
