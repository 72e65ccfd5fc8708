#include "colours.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "vectors.h"

namespace plait::pixels {
namespace {

// So many pixels are split into planes at a time, on which the compiler can vectorise.
constexpr int kPlane = 512;

struct Rgb {
  int red, green, blue;
};

using Levels = std::array<uint8_t, 256>;
using Histogram = std::array<int64_t, 256>;

PLAIT_IN_LOOP inline int grey_of(int red, int green, int blue) {
  return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

// Factor 0 gives `base` and factor 1 `level`. It rounds down.
PLAIT_IN_LOOP inline int mixed(int base, int level, float factor) {
  const float mix = base + factor * (level - base), positive = mix > 0 ? mix : 0;
  return static_cast<int>(positive < 255 ? positive : 255);
}

// To HSV in bytes and back. Where float and where double is used shows in the pixels.
PLAIT_IN_LOOP inline Rgb turned(Rgb pixel, int shift) {
  const int red = pixel.red, green = pixel.green, blue = pixel.blue;
  const int high = red > green ? red : green, low = red > green ? green : red;
  const int value = high > blue ? high : blue, chroma = value - (low < blue ? low : blue);
  const bool is_red = red == value, is_green = green == value;
  const int before = is_red ? blue : is_green ? red : green;
  const int after = is_red ? green : is_green ? blue : red;
  const float start = is_red ? 0.f : is_green ? 2.f : 4.f, divisor = chroma + (chroma == 0);
  const float sixths = double{start} + (value - before) / divisor - (value - after) / divisor;
  const float turn = sixths * (1.0 / 6) + (sixths < 0 ? 1.f : 0.f);
  const int hue = (static_cast<int>(turn * 255.0) + shift) & 255;
  const int saturation = chroma / static_cast<float>(value + (value == 0)) * 255.0;

  const int sector = (hue * 6 + 1) * 257 >> 16;  // hue * 6 / 255
  const float along = (hue * 6 - sector * 255) / 255.f, depth = saturation / 255.f;
  // In odd sectors the middle channel falls as the hue grows, and in even ones it rises.
  const double odd = sector & 1;
  const double dip = odd * (depth * along) + (1 - odd) * (depth * (1.0 - along));
  const int middle = value * (1.0 - dip) + 0.5, least = value * (1.f - depth) + 0.5f;
  const auto channel = [&](int from_own) PLAIT_IN_LOOP {
    const int twice = 2 * (from_own < 0 ? from_own + 6 : from_own) - 5;
    const int nearness = twice < 0 ? -twice : twice;
    return nearness > 3 ? value : nearness == 3 ? middle : least;
  };
  return {channel(sector), channel(sector - 2), channel(sector - 4)};
}

template <class Change>
void change_bytes(Source source, Target target, Change change) {
  vectorised([=]() PLAIT_IN_LOOP {
    const uint8_t* in = source.data;
    uint8_t* out = target.data;
    const Change own = change;  // A byte that is stored might overwrite what is captured.
    for (int64_t i = 0, count = source.bytes(); i < count; ++i) out[i] = own(in[i]);
  });
}

// A grey image stays as it is.
template <class Change>
void change_pixels(Source source, Target target, Change change) {
  if (source.channels == 1) return void(std::memmove(target.data, source.data, source.bytes()));
  vectorised([=]() PLAIT_IN_LOOP {
    alignas(64) uint8_t red[kPlane], green[kPlane], blue[kPlane];
    for (int64_t first = 0; first < source.pixels(); first += kPlane) {
      const int64_t count = std::min<int64_t>(kPlane, source.pixels() - first);
      const uint8_t* in = source.data + 3 * first;
      uint8_t* out = target.data + 3 * first;
      for (int64_t i = 0; i < count; ++i) {
        red[i] = in[3 * i], green[i] = in[3 * i + 1], blue[i] = in[3 * i + 2];
      }
      for (int64_t i = 0; i < count; ++i) {
        const Rgb changed = change(Rgb{red[i], green[i], blue[i]});
        red[i] = changed.red, green[i] = changed.green, blue[i] = changed.blue;
      }
      for (int64_t i = 0; i < count; ++i) {
        out[3 * i] = red[i], out[3 * i + 1] = green[i], out[3 * i + 2] = blue[i];
      }
    }
  });
}

int mean_grey(Source source) {
  int64_t total = 0;
  vectorised([&]() PLAIT_IN_LOOP {
    for (int64_t first = 0; first < source.pixels(); first += kPlane) {
      const int64_t count = std::min<int64_t>(kPlane, source.pixels() - first);
      const uint8_t* in = source.data + source.channels * first;
      int sum = 0;
      if (source.channels == 1) {
        for (int64_t i = 0; i < count; ++i) sum += in[i];
      } else {
        for (int64_t i = 0; i < count; ++i) sum += grey_of(in[3 * i], in[3 * i + 1], in[3 * i + 2]);
      }
      total += sum;
    }
  });
  return static_cast<double>(total) / source.pixels() + 0.5;
}

// A mix with the image smoothed over 3 by 3 pixels. The border stays.
void sharpen(Source source, Target target, float factor) {
  std::memcpy(target.data, source.data, source.bytes());
  vectorised([=]() PLAIT_IN_LOOP {
    const int64_t pixel = source.channels, row = source.width * pixel;
    const float own_factor = factor;
    for (int64_t y = 1; y < source.height - 1; ++y) {
      const uint8_t *in = source.data + y * row, *above = in - row, *below = in + row;
      uint8_t* __restrict out = target.data + y * row;
      const auto column = [=](int64_t i) PLAIT_IN_LOOP { return above[i] + in[i] + below[i]; };
      for (int64_t i = pixel; i < row - pixel; ++i) {
        const uint16_t sum = column(i - pixel) + column(i) + column(i + pixel) + 4 * in[i] + 6;
        out[i] = mixed(sum / 13, in[i], own_factor);
      }
    }
  });
}

// The levels from `darkest` to `lightest` then go from 0 to 255.
void stretch(Levels& levels, int darkest, int lightest) {
  const double scale = 255.0 / (lightest - darkest), offset = -darkest * scale;
  for (int level = darkest; level <= lightest; ++level) {
    levels[level] = std::clamp<int>(level * scale + offset, 0, 255);
  }
}

// Each level then has about `share` pixels.
void flatten(Levels& levels, const Histogram& counts, int64_t share) {
  if (share == 0) return;
  int64_t darker = share / 2;
  for (int level = 0; level < 256; darker += counts[level++]) {
    levels[level] = std::min<int64_t>(darker / share, 255);
  }
}

template <int kChannels>
void spread_levels(Adjustment adjustment, Source source, Target target) {
  Histogram counts[kChannels] = {};
  Levels levels[kChannels];
  const int64_t bytes = source.bytes();
  for (int64_t i = 0; i < bytes; i += kChannels) {
    for (int c = 0; c < kChannels; ++c) ++counts[c][source.data[i + c]];
  }
  for (int c = 0; c < kChannels; ++c) {
    for (int level = 0; level < 256; ++level) levels[c][level] = level;
    int darkest = 0, lightest = 255;
    while (darkest < 255 && counts[c][darkest] == 0) ++darkest;
    while (lightest > darkest && counts[c][lightest] == 0) --lightest;
    if (darkest == lightest) continue;
    if (adjustment == Adjustment::kAutocontrast) {
      stretch(levels[c], darkest, lightest);
    } else {
      flatten(levels[c], counts[c], (source.pixels() - counts[c][lightest]) / 255);
    }
  }
  for (int64_t i = 0; i < bytes; i += kChannels) {
    for (int c = 0; c < kChannels; ++c) target.data[i + c] = levels[c][source.data[i + c]];
  }
}

}  // namespace

void adjust(Adjustment adjustment, double amount, Source source, Target target) {
  const float factor = amount;
  switch (adjustment) {
    case Adjustment::kBrightness:
    case Adjustment::kContrast: {
      const int base = adjustment == Adjustment::kContrast ? mean_grey(source) : 0;
      return change_bytes(source, target,
                          [=](int level) PLAIT_IN_LOOP { return mixed(base, level, factor); });
    }
    case Adjustment::kSaturation:
      return change_pixels(source, target, [=](Rgb pixel) PLAIT_IN_LOOP {
        const int grey = grey_of(pixel.red, pixel.green, pixel.blue);
        return Rgb{mixed(grey, pixel.red, factor), mixed(grey, pixel.green, factor),
                   mixed(grey, pixel.blue, factor)};
      });
    case Adjustment::kSharpness:
      return sharpen(source, target, factor);
    case Adjustment::kHue: {
      const int shift = amount * 255;
      return change_pixels(source, target,
                           [=](Rgb pixel) PLAIT_IN_LOOP { return turned(pixel, shift); });
    }
    case Adjustment::kPosterize: {
      const uint8_t kept = 0xFF00 >> static_cast<int>(std::clamp(amount, 0.0, 8.0));
      return change_bytes(source, target, [=](int level) PLAIT_IN_LOOP { return level & kept; });
    }
    case Adjustment::kSolarize:
      return change_bytes(source, target, [=](int level) PLAIT_IN_LOOP {
        return level < factor ? level : 255 - level;
      });
    case Adjustment::kAutocontrast:
    case Adjustment::kEqualize:
      return source.channels == 1 ? spread_levels<1>(adjustment, source, target)
                                  : spread_levels<3>(adjustment, source, target);
  }
}

}  // namespace plait::pixels
