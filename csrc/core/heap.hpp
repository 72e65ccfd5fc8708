// The shared heap: one file per process, which its peers map, for arrays and for its bell.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "core/bell.hpp"

namespace plait {

// No array starts in the first page, where the bell is, so these are free to mean something else.
constexpr uint64_t kPrivate = 0;  // outside the heap
constexpr uint64_t kNoArray = 1;  // absent or empty, which suits any plan

// Not thread-safe: Python's lock guards it.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  // Owns its mapping, so it outlives the heap.
  class Block {
   public:
    Block(Heap& heap, uint64_t offset, size_t bytes);
    ~Block();
    std::byte* data() const { return mapping_.data(); }

   private:
    friend class Heap;
    std::weak_ptr<Heap> heap_;
    uint64_t offset_;
    Mapping mapping_;
    pid_t owner_ = getpid();
  };

  Heap();

  int fd() const { return file_.get(); }
  Bell& bell() const { return *reinterpret_cast<Bell*>(first_page_.data()); }

  std::unique_ptr<Block> allocate(size_t bytes);

  // Where these bytes lie in the file, or kPrivate.
  uint64_t offset_of(const std::byte* data, size_t bytes) const;

  // A peer that has not yet learnt of a failure may still write to this array, so its place in the
  // file is never given to another.
  void retire(uint64_t offset);

  // Lets go of the file: after the last communicator, and in a forked child.
  void disown();

 private:
  void release(const Block& block);

  Descriptor file_;
  Mapping first_page_;
  uint64_t file_size_;
  std::map<uint64_t, size_t> gaps_;  // by offset
  std::map<const std::byte*, const Block*> blocks_;
  std::map<uint64_t, bool> retired_;  // by the offset of each live block
};

// Another process's heap, mapped as far as it has been needed.
class PeerHeap {
 public:
  PeerHeap() = default;
  explicit PeerHeap(int fd) : first_page_(fd, 0, page_size()), arrays_(fd, 0, page_size()) {}

  Bell& bell() const { return *reinterpret_cast<Bell*>(first_page_.data()); }

  // May move what earlier calls returned.
  std::byte* reach(uint64_t end) {
    arrays_.grow(end);
    return arrays_.data();
  }

 private:
  Mapping first_page_, arrays_;
};

}  // namespace plait
