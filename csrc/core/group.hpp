// The ranks of a communicator, as one of them sees them.
#pragma once

#include <span>
#include <vector>

#include "core/heap.hpp"
#include "core/segment.hpp"

namespace plait {

struct Member {
  Region region;
  PeerHeap heap;
};

struct Group {
  Group(size_t rank, const Layout& layout, int segment_fd, std::span<const int> heap_fds)
      : rank(rank), layout(layout), segment(segment_fd, 0, layout.bytes()) {
    for (size_t peer = 0; peer < layout.ranks; ++peer) {
      members.push_back({Region(segment.data() + peer * layout.region_bytes(), layout),
                         PeerHeap(heap_fds[peer])});
    }
  }

  size_t size() const { return members.size(); }
  const Region& own() const { return members[rank].region; }
  Status& status(size_t peer) const { return members.at(peer).region.status(); }

  void ring_all() const {
    Bell::fence();
    for (const Member& member : members) member.heap.bell().ring_after_fence();
  }

  const size_t rank;
  const Layout layout;
  const Mapping segment;
  std::vector<Member> members;
};

}  // namespace plait
