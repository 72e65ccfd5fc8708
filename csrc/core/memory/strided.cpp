#include "core/memory/strided.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/os/system.hpp"

namespace plait {
namespace {

template <bool kGathers>
[[gnu::always_inline]] inline void copy_run(std::byte* packed, std::byte* spread, size_t bytes) {
  kGathers ? std::memcpy(packed, spread, bytes) : std::memcpy(spread, packed, bytes);
}

using Bytes16 = uint8_t __attribute__((vector_size(16)));

// The runs of one half of `a` and of `b`, in turn.
template <size_t kBytes, size_t kHalf, size_t... kAt>
Bytes16 interleave(Bytes16 a, Bytes16 b, std::index_sequence<kAt...>) {
  return __builtin_shufflevector(
      a, b, (kAt / kBytes % 2 * 16 + kHalf * 8 + kAt / (2 * kBytes) * kBytes + kAt % kBytes)...);
}

// Transposes a square whose side is one vector.
template <size_t kBytes>
[[gnu::always_inline]] inline void transpose(std::byte* to, ptrdiff_t to_stride,
                                             const std::byte* from, ptrdiff_t from_stride) {
  constexpr ptrdiff_t kSide = 16 / kBytes;
  constexpr std::make_index_sequence<16> kAll;
  std::array<Bytes16, kSide> rows, mixed;
  for (ptrdiff_t row = 0; row < kSide; ++row) std::memcpy(&rows[row], from + row * from_stride, 16);
#pragma GCC unroll 4
  for (size_t done = 1; done < kSide; done *= 2, rows = mixed) {
    for (size_t row = 0; row < kSide / 2; ++row) {
      mixed[2 * row] = interleave<kBytes, 0>(rows[row], rows[row + kSide / 2], kAll);
      mixed[2 * row + 1] = interleave<kBytes, 1>(rows[row], rows[row + kSide / 2], kAll);
    }
  }
  for (ptrdiff_t row = 0; row < kSide; ++row) std::memcpy(to + row * to_stride, &rows[row], 16);
}

// A strip of a transposed matrix whose columns are contiguous, as far as it has whole vectors.
// Returns the rows that it has done.
template <bool kGathers, size_t kBytes, size_t kStrip>
size_t transpose_strip(std::byte* packed, size_t row_bytes, std::byte* spread, size_t rows,
                       ptrdiff_t column_stride) {
  constexpr size_t kSide = 16 / kBytes;
  rows -= rows % kSide;
  for (size_t first = 0; first < rows; first += kStrip) {
    // A few columns' lines at a time: with a stride of a power of two, they evict each other.
    for (size_t column = 0; column < kStrip; column += kSide) {
      std::byte* const start = spread + ptrdiff_t(column) * column_stride;
      for (size_t ahead = kStrip; ahead < kStrip + kSide; ++ahead) {
        __builtin_prefetch(start + ptrdiff_t(ahead) * column_stride + (first + kStrip) * kBytes - 1,
                           !kGathers);
      }
      for (size_t row = first; row < std::min(rows, first + kStrip); row += kSide) {
        std::byte* const in_row = packed + row * row_bytes + column * kBytes;
        std::byte* const in_column = start + row * kBytes;
        kGathers ? transpose<kBytes>(in_row, row_bytes, in_column, column_stride)
                 : transpose<kBytes>(in_column, column_stride, in_row, row_bytes);
      }
    }
  }
  return rows;
}

// A matrix of runs, whose packed rows follow each other. `kBytes` is 0 for any size of run.
template <bool kGathers, size_t kBytes>
void copy_matrix(std::byte* packed, std::byte* spread, Strided::Axis rows, Strided::Axis columns,
                 size_t run_bytes) {
  const size_t bytes = kBytes ? kBytes : run_bytes, row_bytes = columns.length * bytes;
  const auto copy_rows = [&](size_t first_row, size_t first, size_t end) {
    for (size_t row = first_row; row < rows.length; ++row) {
      std::byte* const from = spread + ptrdiff_t(row) * rows.stride;
      for (size_t column = first; column < end; ++column) {
        copy_run<kGathers>(packed + row * row_bytes + column * bytes,
                           from + ptrdiff_t(column) * columns.stride, bytes);
      }
    }
  };
  // In a transposed matrix a row's runs are in different lines. A strip of columns uses all of each
  // line that it touches, on both sides.
  constexpr size_t kStrip = kBytes ? std::min<size_t>(kCacheLine / kBytes, 16) : 4;
  const bool is_transposed = rows.length > 1 && std::abs(rows.stride) < std::abs(columns.stride);
  size_t first = 0;
  for (; is_transposed && first + kStrip <= columns.length; first += kStrip) {
    size_t row = 0;
    if constexpr (kBytes > 0) {
      if (rows.stride == kBytes) {
        row = transpose_strip<kGathers, kBytes, kStrip>(packed + first * kBytes, row_bytes,
                                                        spread + ptrdiff_t(first) * columns.stride,
                                                        rows.length, columns.stride);
      }
    }
    copy_rows(row, first, first + kStrip);
  }
  copy_rows(0, first, columns.length);
}

template <bool kGathers>
auto matrix_copy_for(size_t run_bytes) {
  switch (run_bytes) {
    case 1:
      return copy_matrix<kGathers, 1>;
    case 2:
      return copy_matrix<kGathers, 2>;
    case 4:
      return copy_matrix<kGathers, 4>;
    case 8:
      return copy_matrix<kGathers, 8>;
    case 16:
      return copy_matrix<kGathers, 16>;
    default:
      return copy_matrix<kGathers, 0>;
  }
}

}  // namespace

Strided::Strided(std::byte* data, size_t item_bytes, size_t axes, const intptr_t* lengths,
                 const intptr_t* strides)
    : data_(data), run_bytes_(item_bytes) {
  axes_.reserve(std::max<size_t>(axes, 2));
  while (axes--) {
    const Axis axis{size_t(lengths[axes]), strides[axes]};
    if (axis.length == 1) continue;
    if (axes_.empty() && axis.stride == ptrdiff_t(run_bytes_)) {
      run_bytes_ *= axis.length;
    } else if (!axes_.empty() &&
               axis.stride == ptrdiff_t(axes_.back().length) * axes_.back().stride) {
      axes_.back().length *= axis.length;
    } else {
      axes_.push_back(axis);
    }
  }
  while (axes_.size() < 2) axes_.push_back({1, 0});
}

std::byte* Strided::address_of(size_t run) const {
  std::byte* at = data_;
  for (auto axis = axes_.begin(); run; run /= axis++->length) {
    at += ptrdiff_t(run % axis->length) * axis->stride;
  }
  return at;
}

template <bool kGathers>
void Strided::copy(size_t offset, size_t bytes, std::byte* packed) const {
  const Axis columns = axes_[0], rows = axes_[1];
  while (bytes > 0) {
    const size_t run = offset / run_bytes_, within = offset % run_bytes_, runs = bytes / run_bytes_;
    std::byte* const spread = address_of(run);
    size_t done;
    if (within || !runs) {
      done = std::min(bytes, run_bytes_ - within);
      copy_run<kGathers>(packed, spread + within, done);
    } else {
      // The rest of a row, or else as many whole rows as lie in one matrix.
      const size_t column = run % columns.length, row = run / columns.length % rows.length;
      const size_t width = std::min(runs, columns.length - column);
      const size_t height = width < columns.length ? 1 : std::min(runs / width, rows.length - row);
      matrix_copy_for<kGathers>(run_bytes_)(packed, spread, {height, rows.stride},
                                            {width, columns.stride}, run_bytes_);
      done = height * width * run_bytes_;
    }
    offset += done, packed += done, bytes -= done;
  }
}

void Strided::gather(size_t offset, size_t bytes, std::byte* to) const {
  copy<true>(offset, bytes, to);
}

void Strided::scatter(size_t offset, size_t bytes, const std::byte* from) const {
  copy<false>(offset, bytes, const_cast<std::byte*>(from));
}

}  // namespace plait
