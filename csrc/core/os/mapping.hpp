// A shared mapping of part of a file. It does not need the descriptor to stay open.
#pragma once

#include "core/os/system.hpp"

namespace plait {

constexpr size_t kHugePageBytes = 2 << 20;

class Mapping {
 public:
  Mapping() = default;
  Mapping(int fd, size_t offset, size_t size);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping() {
    if (data_) munmap(data_, size_);
  }

  // These two are for a mapping of the file's start. After the first it covers at least `size`
  // bytes, perhaps at another address. The second makes another mapping of the same file.
  void grow(size_t size) {
    if (size > size_) move_to_larger(size);
  }
  Mapping duplicate(size_t offset, size_t size) const;

  // Backs its whole huge pages, which must be unused, with huge pages now if the kernel can.
  void use_huge_pages() const;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  void move_to_larger(size_t size);

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace plait
