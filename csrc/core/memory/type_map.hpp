// Where the bytes of an MPI datatype lie. It takes as much memory as the type's description does.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/memory/noncontiguous.hpp"

namespace plait {

// Gathering and scattering take its offsets as addresses.
class TypeMap final : public Noncontiguous {
 public:
  TypeMap() = default;
  explicit TypeMap(size_t bytes);

  // Appends `count` items, the first at `offset` and the others `stride` apart.
  void add(intptr_t offset, size_t count, intptr_t stride,
           const std::shared_ptr<const TypeMap>& item);

  size_t bytes() const { return bytes_; }
  // Where it starts, if it is one run of bytes.
  std::optional<intptr_t> contiguous_start() const;

  void gather(size_t offset, size_t bytes, std::byte* to) const override;
  void scatter(size_t offset, size_t bytes, const std::byte* from) const override;

 private:
  // Equal items at equal distances.
  struct Row {
    bool is_run() const { return !inner && count == 1; }

    intptr_t offset, stride;
    size_t count, item_bytes;
    std::shared_ptr<const TypeMap> inner;  // none if an item is contiguous
    size_t packed_start = 0;
  };

  template <bool kGathers>
  void copy(intptr_t base, size_t offset, size_t bytes, std::byte* packed) const;

  std::vector<Row> rows_;
  size_t bytes_ = 0;
};

}  // namespace plait
