// plait._pixels: the inner loops of graph mode's image operators.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "../python/gil.hpp"
#include "affine.h"
#include "colours.h"
#include "jpeg.h"
#include "resample.h"
#include "tables.h"
#include "vectors.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::pixels {
namespace {

template <class T>
using Image = nb::ndarray<T, nb::ndim<3>, nb::device::cpu>;
using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using File = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
template <class Byte>
using DenseImage = nb::ndarray<Byte, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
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
                    Bytes scratch) {
  const int64_t height = target.shape(0), width = target.shape(1), channels = target.shape(2);
  const Rows<const T> in = rows_of(source);
  const Rows<T> out = rows_of(target);
  const auto [top, left] = corner;
  require(source.shape(2) == target.shape(2), "the images differ in their channels");
  require(top >= 0 && left >= 0 && top <= size.first - height && left <= size.second - width,
          "the target lies outside the resized image");
  const size_t needed = scratch_elements(in.height, source.shape(1), height, width, channels);
  require(scratch.size() >= needed * sizeof(T), "the scratch memory is too small");
  const Resampling job{filter, channels, size.first, size.second, top, left, find_loops()};
  WithoutGil released;
  resample(job, in, out, reinterpret_cast<T*>(scratch.data()));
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
      map_plane(in, step, table, out, pixels);
    }
  }
}

template <class Byte>
Picture<Byte> picture_of(const DenseImage<Byte>& image) {
  const int64_t height = image.shape(0), width = image.shape(1), channels = image.shape(2);
  require(image.size() > 0, "an image is empty");
  require(channels == 1 || channels == 3, "an image is neither grey nor RGB");
  return {image.data(), height, width, channels};
}

void adjust_image(DenseImage<const uint8_t> source, DenseImage<uint8_t> target,
                  const std::vector<std::pair<Adjustment, double>>& steps) {
  Source in = picture_of(source);
  const Target out = picture_of(target);
  require(in.height == out.height && in.width == out.width && in.channels == out.channels,
          "the shapes differ");
  require(!steps.empty(), "there is no step");
  WithoutGil released;
  for (const auto& [adjustment, amount] : steps) {
    require(adjustment != Adjustment::kSharpness || in.data != out.data, "sharpness is in place");
    adjust(adjustment, amount, in, out);
    in = out;
  }
}

bool warp_image(DenseImage<const uint8_t> source, DenseImage<uint8_t> target,
                std::array<double, 6> matrix, bool is_bilinear, std::array<uint8_t, 3> fill) {
  const Source in = picture_of(source);
  const Target out = picture_of(target);
  require(in.channels == out.channels, "the images differ in their channels");
  WithoutGil released;
  return warp_affine({matrix, is_bilinear, fill}, in, out);
}

// Gives where the box starts in `memory`, and how far apart its rows are.
std::optional<Pair> decode_box(const JpegLibrary& library, File file, Pair size,
                               std::array<int64_t, 4> box, ColourSpace space, Bytes memory) {
  const auto [top, left, height, width] = box;
  require(top >= 0 && left >= 0 && height > 0 && width > 0 && height <= size.first - top &&
              width <= size.second - left,
          "the box is empty or lies outside the image");
  const JpegWindow window{size.first, size.second, {top, height}, {left, width}, space};
  WithoutGil released;
  const auto rows =
      library.decode({file.data(), file.size()}, window, {memory.data(), memory.size()});
  if (!rows) return std::nullopt;
  return Pair{rows->data - memory.data(), rows->step};
}

// A converted argument would be a copy, and what is written to it would be lost.
template <class T>
void define_resample(nb::module_& module) {
  module.def("resample", resample_image<T>, "source"_a.noconvert(), "target"_a.noconvert(),
             "size"_a, "corner"_a, "filter"_a, "scratch"_a.noconvert());
}

template <class T>
void define_look_up(nb::module_& module) {
  module.def("look_up", look_up<T>, "source"_a.noconvert(), "tables"_a.noconvert(),
             "target"_a.noconvert());
}

}  // namespace

NB_MODULE(_pixels, module) {
  nb::set_leak_warnings(false);  // the JpegLibrary is kept until the process ends
  nb::enum_<Filter>(module, "Filter")
      .value("nearest", Filter::kNearest)
      .value("bilinear", Filter::kBilinear)
      .value("bicubic", Filter::kBicubic)
      .value("area", Filter::kArea)
      .value("lanczos", Filter::kLanczos);
  nb::enum_<Adjustment>(module, "Adjustment")
      .value("brightness", Adjustment::kBrightness)
      .value("contrast", Adjustment::kContrast)
      .value("saturation", Adjustment::kSaturation)
      .value("sharpness", Adjustment::kSharpness)
      .value("hue", Adjustment::kHue)
      .value("posterize", Adjustment::kPosterize)
      .value("solarize", Adjustment::kSolarize)
      .value("autocontrast", Adjustment::kAutocontrast)
      .value("equalize", Adjustment::kEqualize);
  nb::enum_<ColourSpace>(module, "ColourSpace")
      .value("L", ColourSpace::kGrey)
      .value("RGB", ColourSpace::kRgb)
      .value("BGR", ColourSpace::kBgr);
  nb::enum_<Vectors>(module, "Vectors")
      .value("portable", Vectors::kPortable)
      .value("avx2", Vectors::kAvx2)
      .value("avx512", Vectors::kAvx512);
  nb::class_<JpegLibrary>(module, "JpegLibrary")
      .def_static("linked_to", JpegLibrary::linked_to)
      .def("decode", decode_box, "file"_a.noconvert(), "size"_a, "box"_a, "space"_a,
           "memory"_a.noconvert());
  module.def("limit_vectors", limit_vectors);
  module.def("adjust", adjust_image, "source"_a.noconvert(), "target"_a.noconvert(), "steps"_a);
  module.def("warp_affine", warp_image, "source"_a.noconvert(), "target"_a.noconvert(), "matrix"_a,
             "is_bilinear"_a, "fill"_a);
  module.def("scratch_elements", scratch_elements);
  define_resample<uint8_t>(module);
  define_resample<float>(module);
  define_look_up<uint32_t>(module);
  define_look_up<uint16_t>(module);
}

}  // namespace plait::pixels
