#include "core/memory/heap.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "system/calls.hpp"

namespace plait {

namespace {

// A process may have only 65,530 mappings, so arrays of up to this size share one.
constexpr size_t kLargestSlotBytes = 1 << 20;
constexpr size_t kLeastSlabBytes = 256 << 10, kLeastSlots = 16;

// Peers keep the file mapped, so unmapping alone would free nothing.
void free_pages(std::byte* data, size_t bytes) { madvise(data, bytes, MADV_REMOVE); }

std::atomic<uint64_t>& users_of(const Mapping& loan) {
  return *reinterpret_cast<std::atomic<uint64_t>*>(loan.data());
}

}  // namespace

// One mapping, cut into equal slots. It lasts while any of them is in use.
struct Heap::Slab : std::enable_shared_from_this<Slab> {
  Slab(Heap& heap, uint64_t offset, size_t slot_bytes, size_t slots)
      : heap(heap.weak_from_this()),
        offset(offset),
        slot_bytes(slot_bytes),
        mapping(heap.fd(), offset, slots * slot_bytes) {
    while (slots--) free_slots.push_back(mapping.data() + slots * slot_bytes);
  }

  ~Slab() {
    if (!is_ours()) return;
    free_pages(mapping.data(), mapping.size());
    if (const auto alive = heap.lock()) alive->release(*this);
  }

  bool is_ours() const { return owner == getpid(); }

  const std::weak_ptr<Heap> heap;
  const uint64_t offset;
  const size_t slot_bytes;
  const Mapping mapping;
  const pid_t owner = getpid();
  std::vector<std::byte*> free_slots;
  bool retired = false;
};

Heap::Block::Block(std::shared_ptr<Slab> slab)
    : slab_(std::move(slab)), data_(slab_->free_slots.back()) {
  slab_->free_slots.pop_back();
}

Heap::Block::~Block() {
  if (slab_.use_count() == 1 || !slab_->is_ours()) return;
  if (slab_->slot_bytes >= page_size()) free_pages(data_, slab_->slot_bytes);
  slab_->free_slots.push_back(data_);
  const auto heap = slab_->heap.lock();
  if (heap && !slab_->retired) heap->unfilled_[slab_->slot_bytes].insert(slab_.get());
}

Heap::Heap()
    : file_(create_memfd("plait-heap"), "cannot make the shared heap"), file_size_(page_size()) {
  if (ftruncate(fd(), off_t(file_size_)) != 0) throw_errno("cannot make the shared heap");
  first_page_ = Mapping(fd(), 0, file_size_);
}

void Heap::disown() {
  file_.reset();
  loans_.clear();
  // The header stays where it is, for threads on their way out, but it no longer holds the file.
  mmap(first_page_.data(), first_page_.size(), PROT_READ | PROT_WRITE,
       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

std::unique_ptr<Heap::Block> Heap::allocate(size_t bytes) {
  if (bytes > kLargestSlotBytes) {
    auto slab = new_slab(round_up(bytes, page_size()), 1);
    slab->mapping.use_huge_pages();
    return std::make_unique<Block>(std::move(slab));
  }
  const size_t slot_bytes = std::bit_ceil(std::max(bytes, kCacheLine));
  auto& unfilled = unfilled_[slot_bytes];
  const auto slab = unfilled.empty()
                        ? new_slab(slot_bytes, std::max(kLeastSlots, kLeastSlabBytes / slot_bytes))
                        : (*unfilled.begin())->shared_from_this();
  auto block = std::make_unique<Block>(slab);
  slab->free_slots.empty() ? void(unfilled.erase(slab.get())) : void(unfilled.insert(slab.get()));
  return block;
}

std::shared_ptr<Heap::Slab> Heap::new_slab(size_t slot_bytes, size_t slots) {
  const uint64_t offset = take_range(slot_bytes * slots);
  std::shared_ptr<Slab> slab;
  try {
    slab = std::make_shared<Slab>(*this, offset, slot_bytes, slots);
  } catch (...) {
    return_range(offset, slot_bytes * slots);
    throw;
  }
  slabs_.emplace(slab->mapping.data(), slab.get());
  return slab;
}

uint64_t Heap::lend(size_t bytes, size_t users) {
  bytes += page_size();
  // One ended loan of this size is renewed, and the other ended ones are given back.
  Loan* renewed = nullptr;
  loans_.remove_if([&](Loan& loan) {
    if (users_of(loan.first_page)) return false;
    if (!renewed && loan.bytes == bytes) return renewed = &loan, false;
    free_pages(loan.first_page.data(), page_size());
    return_range(loan.offset, loan.bytes);
    return true;
  });
  if (!renewed) {
    const uint64_t offset = take_range(bytes);
    renewed = &loans_.emplace_back(Loan{offset, bytes, Mapping(fd(), offset, page_size())});
  }
  users_of(renewed->first_page) = users + 1;  // one more, until its pages are freed
  return renewed->offset;
}

Segment::~Segment() {
  if (!mapping_.data() || data_ == mapping_.data() || --users_of(mapping_) > 1) return;
  free_pages(data_, mapping_.size() - page_size());
  users_of(mapping_) = 0;
}

uint64_t Heap::take_range(size_t bytes) {
  const auto start_in = [&](uint64_t gap) {
    return bytes < kHugePageBytes ? gap : round_up(gap, kHugePageBytes);
  };
  const auto fits = [&](const auto& gap) {
    return start_in(gap.first) + bytes <= gap.first + gap.second;
  };
  auto gap = std::ranges::find_if(gaps_, fits);
  if (gap == gaps_.end()) {
    // A gap at the end of the file grows with it.
    const bool open_end =
        !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == file_size_;
    const uint64_t first = open_end ? gaps_.rbegin()->first : file_size_;
    const uint64_t size = start_in(first) + bytes;
    if (ftruncate(fd(), off_t(size)) != 0) throw_errno("cannot grow the shared heap");
    file_size_ = size;
    gap = gaps_.insert_or_assign(first, size - first).first;
  }
  const auto [first, room] = *gap;
  const uint64_t start = start_in(first), end = start + bytes;
  gaps_.erase(gap);
  if (start > first) gaps_.emplace(first, start - first);
  if (first + room > end) gaps_.emplace(end, first + room - end);
  return start;
}

void Heap::release(Slab& slab) {
  slabs_.erase(slab.mapping.data());
  if (slab.slot_bytes <= kLargestSlotBytes) unfilled_[slab.slot_bytes].erase(&slab);
  if (!slab.retired) return_range(slab.offset, slab.mapping.size());
}

void Heap::return_range(uint64_t offset, size_t bytes) {
  auto gap = gaps_.emplace(offset, bytes).first;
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
  const auto after = slabs_.upper_bound(data);
  if (after == slabs_.begin()) return kPrivate;
  const Slab& slab = *std::prev(after)->second;
  const size_t within =
      reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(slab.mapping.data());
  return within + bytes <= slab.mapping.size() ? slab.offset + within : kPrivate;
}

void Heap::retire(uint64_t offset) {
  for (const auto& [_, slab] : slabs_) {
    if (offset - slab->offset >= slab->mapping.size()) continue;
    slab->retired = true;
    if (slab->slot_bytes <= kLargestSlotBytes) unfilled_[slab->slot_bytes].erase(slab);
  }
}

}  // namespace plait
