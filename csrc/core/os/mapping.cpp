#include "core/os/mapping.hpp"

#include <sys/sysinfo.h>

#include <cstdint>

namespace plait {
namespace {

constexpr int kCollapse = 25;  // MADV_COLLAPSE, of Linux 6.1

// A free address that lies in a huge page as `offset` does, without which no huge page can be
// mapped whole. It is only a hint, as another thread may take it first.
void* aligned_hint(size_t offset, size_t size) {
  if (size < kHugePageBytes) return nullptr;
  const size_t room = size + kHugePageBytes;
  void* const free = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (free == MAP_FAILED) return nullptr;
  munmap(free, room);
  return static_cast<std::byte*>(free) + (offset - uintptr_t(free)) % kHugePageBytes;
}

std::byte* mapped(void* at) {
  if (at == MAP_FAILED) throw_errno("cannot map shared memory");
  return static_cast<std::byte*>(at);
}

}  // namespace

Mapping::Mapping(int fd, size_t offset, size_t size)
    : data_(mapped(mmap(aligned_hint(offset, size), size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                        off_t(offset)))),
      size_(size) {}

void Mapping::move_to_larger(size_t size) {
  size = round_up(size, kHugePageBytes);
  // mremap takes no hint, so it replaces an aligned part of a reservation.
  const size_t room = size + kHugePageBytes;
  std::byte* const free =
      mapped(mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const size_t head = -uintptr_t(free) % kHugePageBytes;
  void* const at = mremap(data_, size_, size, MREMAP_MAYMOVE | MREMAP_FIXED, free + head);
  if (head) munmap(free, head);
  munmap(free + head + size, kHugePageBytes - head);
  data_ = mapped(at);
  size_ = size;
}

Mapping Mapping::duplicate(size_t offset, size_t size) const {
  std::byte* const start = mapped(mremap(data_, 0, offset + size, MREMAP_MAYMOVE));
  if (offset) munmap(start, offset);
  Mapping mapping;
  mapping.data_ = start + offset;
  mapping.size_ = size;
  return mapping;
}

// Shared memory gets no huge pages by default, but a collapse ignores that setting.
void Mapping::use_huge_pages() const {
  // It commits the memory, of which a program may mean to use only a part.
  struct sysinfo memory;
  if (sysinfo(&memory) != 0 || size_ > memory.freeram * memory.mem_unit / 16) return;
  for (size_t at = -uintptr_t(data_) % kHugePageBytes; at + kHugePageBytes <= size_;
       at += kHugePageBytes) {
    data_[at] = {};  // the kernel collapses no range that is wholly empty
    if (madvise(data_ + at, kHugePageBytes, kCollapse) != 0) return;
  }
}

}  // namespace plait
