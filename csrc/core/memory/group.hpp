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

struct Group {
  // A rank on another host has -1 for its heap.
  Group(size_t rank, const Layout& layout, int segment_fd, std::span<const int> heap_fds)
      : rank(rank),
        layout(layout),
        segment(segment_fd, 0, layout.bytes()),
        members(heap_fds.size()),
        size_(heap_fds.size()) {
    for (size_t peer = 0, local_rank = 0; peer < size(); ++peer) {
      if (heap_fds[peer] < 0) continue;
      members[peer] = {local_rank,
                       Region(segment.data() + local_rank * layout.region_bytes(), layout),
                       PeerHeap(heap_fds[peer])};
      ++local_rank;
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
  const Mapping segment;
  std::vector<Member> members;

 private:
  const size_t size_;
};

}  // namespace plait
