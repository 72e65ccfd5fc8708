// The router: this rank's links to all others. Those on its host are pipes in shared memory, and
// the rest belong to a transport.
#pragma once

#include <deque>
#include <optional>

#include "core/transport/transport.hpp"

namespace plait {

class Router {
 public:
  // `messages` gets the frames that arrive. It is not called before the first `advance_local`.
  Router(Group& group, Link::Listener& messages, TransportFactory make_transport);

  Link& to(size_t peer) { return *links_[peer]; }
  Transport& transport() { return *transport_; }  // only if the group spans hosts

  // Both return whether any bytes moved. The second reads what a peer may be blocked on, while this
  // rank expects nothing.
  bool advance_local();
  bool drain_backlogs();

  // The caller is about to sleep. It must be woken when the transport has work, and a peer whose
  // pipe is full must read it.
  void arm();

  LinkState state(size_t peer) const;
  Traffic look(size_t peer);
  void disown();

 private:
  Group& group_;
  std::unique_ptr<Transport> transport_;
  std::deque<Link> local_links_;
  std::vector<size_t> local_peers_;
  std::vector<Link*> links_;  // by rank; none to this rank itself
};

}  // namespace plait
