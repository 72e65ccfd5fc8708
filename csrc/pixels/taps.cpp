#include "taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace plait::pixels {
namespace {

double radius_of(Filter filter) {
  if (filter == Filter::kLanczos) return 3;
  return filter == Filter::kBicubic ? 2 : filter == Filter::kBilinear ? 1 : 0.5;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double weight_at(Filter filter, double offset) {
  const double distance = std::abs(offset);
  if (filter == Filter::kArea) return -0.5 < offset && offset <= 0.5;
  if (distance >= radius_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - distance;
  if (filter == Filter::kLanczos) return sinc(distance) * sinc(distance / 3);
  // Keys' cubic with a = -1/2.
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return -0.5 * (((distance - 5) * distance + 8) * distance - 4);
}

void add_nearest(Taps& taps, int64_t source, double scale, Span wanted) {
  // Pillow adds up its steps, and their rounding errors decide the ties.
  double centre = scale / 2;
  for (int64_t result = 0; result < wanted.first + wanted.count; ++result, centre += scale) {
    if (result < wanted.first) continue;
    taps.spans.push_back({std::min(static_cast<int64_t>(centre), source - 1), 1});
    taps.weights.push_back(1);
  }
}

void add_filtered(Taps& taps, Filter filter, int64_t source, double scale, Span wanted) {
  // Shrinking widens the filter, which is what antialiases.
  const double stretch = std::max(scale, 1.0), squeeze = 1 / stretch;
  const double reach = radius_of(filter) * stretch;
  taps.weights.reserve(wanted.count * static_cast<int64_t>(2 * reach + 1));
  for (int64_t result = wanted.first; result < wanted.first + wanted.count; ++result) {
    const double centre = (result + 0.5) * scale;
    const auto first = std::clamp<int64_t>(centre - reach + 0.5, 0, source - 1);
    const auto end = std::clamp<int64_t>(centre + reach + 0.5, first + 1, source);
    double total = 0;
    for (int64_t pixel = first; pixel < end; ++pixel) {
      total += taps.weights.emplace_back(weight_at(filter, (pixel - centre + 0.5) * squeeze));
    }
    if (total != 0) {
      std::for_each(taps.weights.end() - (end - first), taps.weights.end(),
                    [total](double& weight) { weight /= total; });
    }
    taps.spans.push_back({first, end - first});
  }
}

}  // namespace

Taps make_taps(Filter filter, int64_t source, int64_t resized, Span wanted) {
  Taps taps{};
  taps.spans.reserve(wanted.count);
  const double scale = static_cast<double>(source) / resized;
  if (filter == Filter::kNearest || source == resized) {
    add_nearest(taps, source, scale, wanted);
  } else {
    add_filtered(taps, filter, source, scale, wanted);
  }
  const Span first = taps.spans.front(), last = taps.spans.back();
  taps.used = {first.first, last.first + last.count - first.first};
  for (Span& span : taps.spans) span.first -= taps.used.first;
  taps.fixed_weights.resize(taps.weights.size());
  std::ranges::transform(taps.weights, taps.fixed_weights.begin(), [](double weight) {
    return static_cast<int32_t>(weight * (1 << kFractionBits) + std::copysign(0.5, weight));
  });
  return taps;
}

}  // namespace plait::pixels
