// The TCP transport. Puts and signals travel as frames on the same link as messages, and the
// receiving rank carries them out on its own staging and flags.
#pragma once

#include "core/transport/transport.hpp"

namespace plait {

// Python connects and authenticates a socket, and hands it over.
struct TcpAddress final : TransportAddress {
  explicit TcpAddress(Descriptor socket) : socket(std::move(socket)) {}

  Descriptor socket;
};

std::unique_ptr<Transport> make_tcp_transport(Group& group, Link::Listener& messages);

}  // namespace plait
