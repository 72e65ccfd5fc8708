// The TCP transport. Puts and signals travel as frames on the same link as messages.
#pragma once

#include "core/transport/tls.hpp"
#include "core/transport/transport.hpp"

namespace plait {

// Python connects and authenticates a socket, and hands it over. See StripedPipe for the lanes.
struct TcpAddress final : TransportAddress {
  explicit TcpAddress(Descriptor socket) : socket(std::move(socket)) {}

  Descriptor socket;
  std::unique_ptr<TlsSession> tls;
  size_t lane = 0;
  std::function<void()> ask_for_lanes;
};

std::unique_ptr<Transport> make_tcp_transport(Group& group, Link::Listener& messages);

}  // namespace plait
