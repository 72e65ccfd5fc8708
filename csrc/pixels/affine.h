// Affine warps of 8-bit images, with Pillow's arithmetic. OpenCV's rounds to other pixels.
#pragma once

#include <array>
#include <cstdint>

#include "rows.h"

namespace plait::pixels {

struct Warp {
  std::array<double, 6> matrix;  // two rows, from a point (x, y, 1) of the target to the source
  bool is_bilinear;
  std::array<uint8_t, 3> fill;
};

// False, with nothing written, if the source is one pixel thin or a coordinate exceeds 15 bits.
bool warp_affine(const Warp& warp, Source source, Target target);

}  // namespace plait::pixels
