// The shared heap: one file per process, which its peers map, for arrays and for its header.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "core/os/doorbell.hpp"
#include "core/os/mapping.hpp"

namespace plait {

// No array starts in the first page, where the header is, so these are free to mean something else.
constexpr uint64_t kPrivate = 0;  // outside the heap
constexpr uint64_t kNoArray = 1;  // absent or empty, which suits any plan

// What a process tells its peers about once a second, whatever Python is doing. See Service.
struct Heartbeat {
  uint64_t count;
  // For how long a wait of its main thread, and of any other thread, has depended on nothing that
  // runs.
  std::array<uint64_t, 2> blocked_milliseconds;
};

// The first page of a heap's file.
struct HeapHeader {
  void publish(const Heartbeat& beat) {
    for (size_t at : {0, 1}) blocked_milliseconds[at] = beat.blocked_milliseconds[at];
    beats = beat.count;
  }
  Heartbeat heartbeat() const {
    return {beats, {blocked_milliseconds[0], blocked_milliseconds[1]}};
  }

  Doorbell doorbell, service_doorbell;
  std::atomic<uint64_t> beats, blocked_milliseconds[2];
};

// Not thread-safe: Python's lock guards it.
class Heap : public std::enable_shared_from_this<Heap> {
  struct Slab;

 public:
  // The memory of one array. It keeps its mapping, so it outlives the heap.
  class Block {
   public:
    explicit Block(std::shared_ptr<Slab> slab);
    ~Block();
    std::byte* data() const { return data_; }

   private:
    std::shared_ptr<Slab> slab_;
    std::byte* data_;
  };

  Heap();

  int fd() const { return file_.get(); }
  HeapHeader& header() const { return *reinterpret_cast<HeapHeader*>(first_page_.data()); }
  Doorbell& doorbell() const { return header().doorbell; }

  std::unique_ptr<Block> allocate(size_t bytes);

  // Zeros for a Segment, which this many ranks will map. Returns its offset.
  uint64_t lend(size_t bytes, size_t users);

  // Where these bytes lie in the file, or kPrivate.
  uint64_t offset_of(const std::byte* data, size_t bytes) const;

  // A peer that has not yet learnt of a failure may still write to this array, so its place in the
  // file is never given to another.
  void retire(uint64_t offset);

  // Lets go of the file: after the last communicator, and in a forked child.
  void disown();

 private:
  std::shared_ptr<Slab> new_slab(size_t slot_bytes, size_t slots);
  void release(Slab& slab);
  uint64_t take_range(size_t bytes);
  void return_range(uint64_t offset, size_t bytes);

  Descriptor file_;
  Mapping first_page_;
  uint64_t file_size_;
  std::map<uint64_t, size_t> gaps_;  // by offset
  struct Loan {
    uint64_t offset;
    size_t bytes;
    Mapping first_page;
  };
  std::list<Loan> loans_;
  std::map<const std::byte*, Slab*> slabs_;
  std::map<size_t, std::set<Slab*>> unfilled_;  // by the size of their slots
};

// Another process's heap, mapped as far as it has been needed.
class PeerHeap {
 public:
  PeerHeap() = default;
  explicit PeerHeap(int fd)
      : first_page_(std::make_shared<Mapping>(fd, 0, page_size())), arrays_(fd, 0, page_size()) {}

  explicit operator bool() const { return bool(first_page_); }

  // For another communicator, whose thread maps the arrays for itself.
  PeerHeap share() const {
    PeerHeap other;
    other.first_page_ = first_page_;
    return other;
  }

  HeapHeader& header() const { return *reinterpret_cast<HeapHeader*>(first_page_->data()); }
  Doorbell& doorbell() const { return header().doorbell; }
  Mapping map(uint64_t offset, size_t bytes) const { return first_page_->duplicate(offset, bytes); }

  // May move what earlier calls returned.
  std::byte* reach(uint64_t end) {
    if (!arrays_.data()) arrays_ = map(0, page_size());
    arrays_.grow(end);
    return arrays_.data();
  }

 private:
  std::shared_ptr<const Mapping> first_page_;
  Mapping arrays_;
};

// The memory of a communicator on one host: a file of its own, or a range that one rank's heap has
// lent. A lent range starts with a page that counts its users, and the last of them frees the rest.
class Segment {
 public:
  Segment(int fd, size_t bytes) : mapping_(fd, 0, bytes), data_(mapping_.data()) {}
  Segment(const PeerHeap& lender, uint64_t offset, size_t bytes)
      : mapping_(lender.map(offset, page_size() + bytes)), data_(mapping_.data() + page_size()) {}
  Segment(Segment&& other) = default;
  ~Segment();

  std::byte* data() const { return data_; }

 private:
  Mapping mapping_;
  std::byte* data_;
};

}  // namespace plait
