// The transport through libfabric. See FabricPipe for what travels on the fabric.
#pragma once

#include "core/transport/transport.hpp"

namespace plait {

// A fabric does not tell that a peer has gone. So the socket over which Python has exchanged the
// cards stays open, and its end is the end of the link.
struct OfiAddress final : TransportAddress {
  OfiAddress(Descriptor socket, std::string card)
      : socket(std::move(socket)), card(std::move(card)) {}

  Descriptor socket;
  std::string card;
};

// `host` is this rank's IP address.
TransportFactory ofi_transport_at(std::string host);

}  // namespace plait
