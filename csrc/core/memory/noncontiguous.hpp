// Memory that is not in one piece, read and written by byte ranges as if it were.
#pragma once

#include <cstddef>

namespace plait {

class Noncontiguous {
 public:
  virtual ~Noncontiguous() = default;
  virtual void gather(size_t offset, size_t bytes, std::byte* to) const = 0;
  virtual void scatter(size_t offset, size_t bytes, const std::byte* from) const = 0;
};

}  // namespace plait
