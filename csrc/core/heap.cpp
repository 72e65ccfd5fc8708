#include "core/heap.hpp"

#include <algorithm>

#include "system/calls.hpp"

namespace plait {

Heap::Block::Block(Heap& heap, uint64_t offset, size_t bytes)
    : heap_(heap.weak_from_this()), offset_(offset), mapping_(heap.fd(), offset, bytes) {}

Heap::Block::~Block() {
  if (owner_ != getpid()) return;
  // Peers keep the file mapped, so unmapping alone would free nothing.
  madvise(mapping_.data(), mapping_.size(), MADV_REMOVE);
  if (const auto heap = heap_.lock()) heap->release(*this);
}

Heap::Heap()
    : file_(create_memfd("plait-heap"), "cannot make the shared heap"), file_size_(page_size()) {
  if (ftruncate(fd(), off_t(file_size_)) != 0) throw_errno("cannot make the shared heap");
  first_page_ = Mapping(fd(), 0, file_size_);
}

void Heap::disown() {
  file_.reset();
  // The bell stays where it is, for threads on their way out, but it no longer holds the file.
  mmap(first_page_.data(), first_page_.size(), PROT_READ | PROT_WRITE,
       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

std::unique_ptr<Heap::Block> Heap::allocate(size_t bytes) {
  bytes = round_up(std::max<size_t>(bytes, 1), page_size());
  auto gap = std::ranges::find_if(gaps_, [&](const auto& gap) { return gap.second >= bytes; });
  if (gap == gaps_.end()) {
    // A gap at the end of the file grows with it.
    const bool open_end =
        !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == file_size_;
    const uint64_t start = open_end ? gaps_.rbegin()->first : file_size_;
    if (ftruncate(fd(), off_t(start + bytes)) != 0) throw_errno("cannot grow the shared heap");
    file_size_ = start + bytes;
    gap = gaps_.insert_or_assign(start, bytes).first;
  }
  const auto [offset, room] = *gap;
  auto block = std::make_unique<Block>(*this, offset, bytes);
  gaps_.erase(gap);
  if (room > bytes) gaps_.emplace(offset + bytes, room - bytes);
  blocks_.emplace(block->data(), block.get());
  retired_.emplace(offset, false);
  return block;
}

void Heap::release(const Block& block) {
  blocks_.erase(block.data());
  if (retired_.extract(block.offset_).mapped()) return;
  auto gap = gaps_.emplace(block.offset_, block.mapping_.size()).first;
  const auto absorb_next = [&](auto first) {
    const auto next = std::next(first);
    if (next == gaps_.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    gaps_.erase(next);
  };
  absorb_next(gap);
  if (gap != gaps_.begin()) absorb_next(std::prev(gap));
}

uint64_t Heap::offset_of(const std::byte* data, size_t bytes) const {
  const auto after = blocks_.upper_bound(data);
  if (after == blocks_.begin()) return kPrivate;
  const Block& block = *std::prev(after)->second;
  const size_t within =
      reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(block.data());
  return within + bytes <= block.mapping_.size() ? block.offset_ + within : kPrivate;
}

void Heap::retire(uint64_t offset) {
  const auto after = retired_.upper_bound(offset);
  if (after != retired_.begin()) std::prev(after)->second = true;
}

}  // namespace plait
