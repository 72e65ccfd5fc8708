// The dtype and shape of an array, as far as ranks must agree on them.
// They compare sizes separately.
#pragma once

#include <array>
#include <cstdint>

namespace plait {

// The name by which ranks compare dtypes.
using TypeLabel = std::array<char, 24>;

// Axes of length 1 do not count. With at most one other axis, or no elements, it is flat, and
// matches any shape.
struct Shape {
  // Stands for the length of an axis on which each rank may have its own.
  static constexpr int64_t kAnyLength = -1;

  static Shape of(const auto& lengths) {
    Shape shape;
    size_t axes = 0;
    for (const int64_t length : lengths) {
      if (length == 0) return {};
      if (length == 1) continue;
      uint32_t& place = axes < shape.axes.size() ? shape.axes[axes] : shape.axes.back();
      place = place * kMixer + uint32_t(length < 0 ? length : length ^ (length >> 32));
      ++axes;
    }
    return axes < 2 ? Shape{} : shape;
  }

  bool operator==(const Shape&) const = default;
  bool is_flat() const { return (axes[0] | axes[1]) == 0; }
  bool matches(const Shape& other) const {
    return is_flat() || other.is_flat() || axes == other.axes;
  }

  // Zero only if it is flat.
  uint32_t digest() const {
    uint64_t hash = 0;
    for (const uint32_t axis : axes) hash = (hash ^ (hash >> 29) ^ axis) * 0x9e3779b97f4a7c15;
    return is_flat() ? 0 : uint32_t(hash >> 32) | 1;
  }

  std::array<uint32_t, 4> axes{};  // any further ones are mixed into the last

 private:
  static constexpr uint32_t kMixer = 0x9e3779b1;
};

}  // namespace plait
