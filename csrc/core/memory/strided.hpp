// An array that is not contiguous, read and written as if it were: in C order, by byte ranges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/memory/noncontiguous.hpp"

namespace plait {

class Strided final : public Noncontiguous {
 public:
  struct Axis {
    size_t length;
    ptrdiff_t stride;  // in bytes
  };

  // The array must have elements.
  Strided(std::byte* data, size_t item_bytes, size_t axes, const intptr_t* lengths,
          const intptr_t* strides);

  void gather(size_t offset, size_t bytes, std::byte* to) const override;
  void scatter(size_t offset, size_t bytes, const std::byte* from) const override;

 private:
  template <bool kGathers>
  void copy(size_t offset, size_t bytes, std::byte* packed) const;
  std::byte* address_of(size_t run) const;

  std::byte* data_;
  size_t run_bytes_;        // that are contiguous
  std::vector<Axis> axes_;  // of runs, innermost first; at least two
};

}  // namespace plait
