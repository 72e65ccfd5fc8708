#include "core/transport/router.hpp"

#include "core/transport/shm_pipe.hpp"

namespace plait {

Router::Router(Group& group, Link::Listener& messages, TransportFactory make_transport)
    : group_(group),
      transport_(group.spans_hosts() ? make_transport(group, messages) : nullptr),
      links_(group.size()) {
  for (size_t peer = 0; peer < group.size(); ++peer) {
    if (!group.is_local(peer)) {
      links_[peer] = &transport_->link(peer);
    } else if (peer != group.rank) {
      local_peers_.push_back(peer);
      links_[peer] =
          &local_links_.emplace_back(peer, std::make_unique<ShmPipe>(group, peer), messages);
    }
  }
}

bool Router::advance_local() {
  bool moved = false;
  for (const size_t peer : local_peers_) moved |= to(peer).advance(true);
  return moved;
}

bool Router::drain_backlogs() {
  const bool moved = advance_local();
  return (transport_ && transport_->drain_backlogs()) || moved;
}

void Router::arm() {
  for (const size_t peer : local_peers_) {
    if (to(peer).has_output()) group_.members[peer].heap.header().service_doorbell.ring();
  }
  if (transport_) transport_->arm();
}

LinkState Router::state(size_t peer) const {
  if (!group_.is_local(peer)) return transport_->state(peer);
  return {.is_connected = true, .heartbeat = group_.members[peer].heap.header().heartbeat()};
}

Traffic Router::look(size_t peer) {
  if (peer == group_.rank) return {};
  const Traffic traffic = to(peer).look();
  // Shared memory is never slow, however much passes through it.
  return group_.is_local(peer) ? Traffic{.any = traffic.any} : traffic;
}

void Router::disown() {
  if (transport_) transport_->disown();
}

}  // namespace plait
