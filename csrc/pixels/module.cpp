// plait._pixels: the inner loops of graph mode's resize and to_tensor.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "../python/gil.hpp"
#include "resample.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::pixels {
namespace {

template <class T>
using Image = nb::ndarray<T, nb::ndim<3>, nb::device::cpu>;
using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Pair = std::pair<int64_t, int64_t>;

void require(bool holds, const char* what) {
  if (!holds) throw nb::value_error(what);
}

template <class T>
Rows<T> rows_of(const Image<T>& image) {
  const int64_t height = image.shape(0), width = image.shape(1), channels = image.shape(2);
  require(image.size() > 0, "an image is empty");
  require((channels == 1 || image.stride(2) == 1) && (width == 1 || image.stride(1) == channels),
          "an image's rows are not dense");
  return {image.data(), height, width * channels, image.stride(0)};
}

template <class T>
void resample_image(Image<const T> source, Image<T> target, Pair size, Pair corner, Filter filter,
                    Bytes scratch, bool portable) {
  const int64_t height = target.shape(0), width = target.shape(1), channels = target.shape(2);
  const Rows<const T> in = rows_of(source);
  const Rows<T> out = rows_of(target);
  const auto [top, left] = corner;
  require(source.shape(2) == target.shape(2), "the images differ in their channels");
  require(top >= 0 && left >= 0 && top <= size.first - height && left <= size.second - width,
          "the target lies outside the resized image");
  const size_t needed = scratch_elements(in.height, source.shape(1), height, width, channels);
  require(scratch.size() >= needed * sizeof(T), "the scratch memory is too small");
  const Resampling job{filter, channels, size.first, size.second, top, left, find_loops(portable)};
  WithoutGil released;
  resample(job, in, out, reinterpret_cast<T*>(scratch.data()));
}

template <class T>
[[gnu::always_inline]] inline void map_plane(const uint8_t* in, int64_t step, const T* table,
                                             T* __restrict out, int64_t pixels) {
#pragma GCC unroll 8
  for (int64_t pixel = 0; pixel < pixels; ++pixel) out[pixel] = table[in[pixel * step]];
}

// T only gives the width of the entries, whose bits are copied.
template <class T>
void look_up(Image<const uint8_t> source,
             nb::ndarray<const T, nb::shape<-1, 256>, nb::c_contig> tables,
             nb::ndarray<T, nb::ndim<3>, nb::c_contig> target) {
  const size_t images = source.shape(0), channels = source.shape(1), pixels = source.shape(2);
  require(target.shape(0) == images && target.shape(1) == channels && target.shape(2) == pixels,
          "the shapes differ");
  require(tables.shape(0) == 1 || tables.shape(0) == channels, "a channel has no table");
  const int64_t step = source.stride(2);
  T* out = target.data();
  WithoutGil released;
  for (size_t image = 0; image < images; ++image) {
    for (size_t channel = 0; channel < channels; ++channel, out += pixels) {
      const T* table = tables.data() + 256 * (channel % tables.shape(0));
      const uint8_t* in = source.data() + image * source.stride(0) + channel * source.stride(1);
      // With RGB's step as a constant, the unrolled loop computes no addresses.
      step == 3 ? map_plane(in, 3, table, out, pixels) : map_plane(in, step, table, out, pixels);
    }
  }
}

// A converted argument would be a copy, and what is written to it would be lost.
template <class T>
void define_resample(nb::module_& module) {
  module.def("resample", resample_image<T>, "source"_a.noconvert(), "target"_a.noconvert(),
             "size"_a, "corner"_a, "filter"_a, "scratch"_a.noconvert(), "portable"_a = false);
}

template <class T>
void define_look_up(nb::module_& module) {
  module.def("look_up", look_up<T>, "source"_a.noconvert(), "tables"_a.noconvert(),
             "target"_a.noconvert());
}

}  // namespace

NB_MODULE(_pixels, module) {
  nb::enum_<Filter>(module, "Filter")
      .value("nearest", Filter::kNearest)
      .value("bilinear", Filter::kBilinear)
      .value("bicubic", Filter::kBicubic)
      .value("area", Filter::kArea);
  module.def("scratch_elements", scratch_elements);
  define_resample<uint8_t>(module);
  define_resample<float>(module);
  define_look_up<uint32_t>(module);
  define_look_up<uint16_t>(module);
}

}  // namespace plait::pixels
