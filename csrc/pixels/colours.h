// Changes to the colours of 8-bit images, with Pillow's arithmetic and so with its pixels.
#pragma once

#include "rows.h"

namespace plait::pixels {

enum class Adjustment {
  kBrightness,  // by a factor, as are the next three
  kContrast,
  kSaturation,
  kSharpness,
  kHue,        // by a share of the circle
  kPosterize,  // to a number of bits
  kSolarize,   // from a level up
  kAutocontrast,
  kEqualize,
};

// The images have one shape. Except for sharpness, they may be the same.
void adjust(Adjustment adjustment, double amount, Source source, Target target);

}  // namespace plait::pixels
