#include "resample.h"

#include <algorithm>

namespace plait::pixels {
namespace {

// The target is made in square tiles, so that the scratch memory does not grow with it.
constexpr int64_t kTile = 256;
// So many rows are transposed at a time, which makes the horizontal pass a vertical one.
constexpr int64_t kStripe = 32;

template <class T>
Rows<T> dense(T* data, int64_t height, int64_t width) {
  return {data, height, width, width};
}

void vertical_pass(const Resampling& job, Rows<const uint8_t> source, const Taps& taps,
                   Rows<uint8_t> target) {
  job.loops.blend(source, taps, target);
}

void horizontal_pass(const Resampling& job, Rows<const uint8_t> source, const Taps& taps,
                     Rows<uint8_t> target, uint8_t* scratch) {
  const int64_t stripe = std::min(kStripe, source.height), pixel = stripe * job.channels;
  uint8_t *before = scratch, *after = scratch + stripe * source.width;
  for (int64_t top = 0; top < source.height; top += stripe) {
    const Span rows{std::min(top, source.height - stripe), stripe};
    job.loops.transpose(source.part(rows, {0, source.width}), dense(before, source.width, stripe));
    job.loops.blend(dense(before, source.width / job.channels, pixel), taps,
                    dense(after, target.width / job.channels, pixel));
    job.loops.transpose(dense(after, target.width, stripe), target.part(rows, {0, target.width}));
  }
}

float weighted_sum(const float* values, int64_t step, const double* weights, int64_t count) {
  double sum = 0;
  for (int64_t tap = 0; tap < count; ++tap) sum += values[tap * step] * weights[tap];
  return static_cast<float>(sum);
}

void vertical_pass(const Resampling&, Rows<const float> source, const Taps& taps,
                   Rows<float> target) {
  const double* weights = taps.weights.data();
  for (int64_t row = 0; row < target.height; ++row) {
    const Span span = taps.spans[row];
    for (int64_t i = 0; i < target.width; ++i) {
      target[row][i] = weighted_sum(source[span.first] + i, source.step, weights, span.count);
    }
    weights += span.count;
  }
}

void horizontal_pass(const Resampling& job, Rows<const float> source, const Taps& taps,
                     Rows<float> target, float*) {
  for (int64_t row = 0; row < target.height; ++row) {
    const double* weights = taps.weights.data();
    float* out = target[row];
    for (const Span span : taps.spans) {
      const float* in = source[row] + span.first * job.channels;
      for (int64_t channel = 0; channel < job.channels; ++channel) {
        *out++ = weighted_sum(in + channel, job.channels, weights, span.count);
      }
      weights += span.count;
    }
  }
}

// The first pass rounds, so the order shows in the pixels. This is Pillow's, since version 13.
bool is_vertical_first(const Resampling& job, int64_t source_height, int64_t source_width) {
  const int64_t lost_rows = source_height - job.height, lost_columns = source_width - job.width;
  return lost_rows > 0 && (lost_rows > 2 * lost_columns || job.filter == Filter::kNearest);
}

}  // namespace

int64_t scratch_elements(int64_t source_height, int64_t source_width, int64_t target_height,
                         int64_t target_width, int64_t channels) {
  const int64_t rows = std::min(kTile, target_height), columns = std::min(kTile, target_width);
  const int64_t halfway = std::max(source_height * columns, rows * source_width);
  return (halfway + kStripe * (source_width + columns)) * channels;
}

template <class T>
void resample(const Resampling& job, Rows<const T> source, Rows<T> target, T* scratch) {
  const int64_t source_width = source.width / job.channels, width = target.width / job.channels;
  const auto elements = [&](Span pixels) {
    return Span{pixels.first * job.channels, pixels.count * job.channels};
  };
  for (int64_t top = 0; top < target.height; top += kTile) {
    const Span rows{top, std::min(kTile, target.height - top)};
    const Taps down = make_taps(job.filter, source.height, job.height, {job.top + top, rows.count});
    for (int64_t left = 0; left < width; left += kTile) {
      const Span columns{left, std::min(kTile, width - left)};
      const Taps across =
          make_taps(job.filter, source_width, job.width, {job.left + left, columns.count});
      const Rows<const T> in = source.part(down.used, elements(across.used));
      const Rows<T> out = target.part(rows, elements(columns));
      if (is_vertical_first(job, source.height, source_width)) {
        const Rows<T> halfway = dense(scratch, out.height, in.width);
        vertical_pass(job, in, down, halfway);
        horizontal_pass(job, halfway, across, out, halfway[halfway.height]);
      } else {
        const Rows<T> halfway = dense(scratch, in.height, out.width);
        horizontal_pass(job, in, across, halfway, halfway[halfway.height]);
        vertical_pass(job, halfway, down, out);
      }
    }
  }
}

template void resample(const Resampling&, Rows<const uint8_t>, Rows<uint8_t>, uint8_t*);
template void resample(const Resampling&, Rows<const float>, Rows<float>, float*);

}  // namespace plait::pixels
