// The ranks of a communicator, as one of them sees them.
#pragma once

#include <span>
#include <vector>

#include "core/memory/heap.hpp"
#include "core/memory/segment.hpp"

namespace plait {

// Only a rank on this host has these.
struct Member {
  std::optional<size_t> local_rank;  // its number on this host
  Region region;
  PeerHeap heap;
};

// What the ranks of a communicator on one host share.
struct GroupMemory {
  // A rank on another host has -1 for its heap.
  static GroupMemory of_files(const Layout& layout, int segment_fd, std::span<const int> heap_fds) {
    GroupMemory memory{Segment(segment_fd, layout.bytes())};
    for (const int fd : heap_fds) memory.heaps.push_back(fd < 0 ? PeerHeap() : PeerHeap(fd));
    return memory;
  }

  Segment segment;
  std::vector<PeerHeap> heaps;  // by rank; empty ones for other hosts
};

struct Group {
  Group(size_t rank, const Layout& layout, GroupMemory memory)
      : rank(rank),
        layout(layout),
        segment(std::move(memory.segment)),
        members(memory.heaps.size()),
        size_(memory.heaps.size()) {
    for (size_t peer = 0, local_rank = 0; peer < size(); ++peer) {
      if (!memory.heaps[peer]) continue;
      const Region region(segment.data() + local_rank * layout.region_bytes(), layout);
      members[peer] = {local_rank++, region, std::move(memory.heaps[peer])};
    }
  }

  size_t size() const { return size_; }
  bool is_local(size_t peer) const { return members[peer].local_rank.has_value(); }
  bool spans_hosts() const { return size() > layout.ranks; }
  const Region& own() const { return members[rank].region; }
  Status& status(size_t peer) const { return members[peer].region.status(); }

  void ring_all() const {
    Doorbell::fence();
    for (const Member& member : members) {
      if (member.local_rank) member.heap.doorbell().ring_after_fence();
    }
  }

  const size_t rank;
  const Layout layout;
  const Segment segment;
  std::vector<Member> members;

 private:
  const size_t size_;
};

}  // namespace plait
