// The transport: what the executor and the matcher ask of ranks on other hosts.
//
// Ranks on one host do not go through it. They reach each other's memory inline, so that no virtual
// call is on the path of a small collective.
//
// No method blocks. The engine calls them under its lock, from any thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/memory/group.hpp"
#include "core/transport/link.hpp"

namespace plait {

// What a transport needs to reach one peer. Python finds it, and only that transport looks inside.
struct TransportAddress {
  virtual ~TransportAddress() = default;
};

struct LinkState {
  bool is_connected = false;
  bool has_ended = false;               // and all that came before the end has been read
  bool awaits_acknowledgement = false;  // closing it now could destroy bytes that were sent
  Heartbeat heartbeat{};                // the peer's latest
  std::string failure;                  // why it cannot be used, if the cause is not the peer's end
};

class Transport {
 public:
  virtual ~Transport() = default;

  // What the peer needs for its `connect`, beyond a socket.
  virtual std::string card(size_t peer) = 0;
  // Links open when a pair first needs them. What was sent before waits until then.
  virtual void connect(size_t peer, std::unique_ptr<TransportAddress> address) = 0;

  // For collectives. `put` writes into the peer's staging, and `signal` raises one of its flags
  // after all earlier puts to it have landed. Either may land a round early, in the half that is
  // free. A payload is only borrowed until `commit`, which starts the sending.
  virtual void put(size_t peer, size_t staging_offset, Piece payload) = 0;
  virtual void signal(size_t peer, uint64_t epoch, size_t flag, const Signal& signal) = 0;
  virtual void commit(size_t peer) = 0;
  // Whether all puts and signals have left this process, or never can. A round ends only then.
  virtual bool has_sent_all() const = 0;

  // For messages: frames over a byte pipe. It lasts as long as the transport.
  virtual Link& link(size_t peer) = 0;

  // Each does a bounded amount of work, and returns whether any bytes moved. The second is for an
  // engine that expects nothing, and need read only what a peer may be blocked on.
  virtual bool progress() = 0;
  virtual bool drain_backlogs() = 0;

  // The caller is about to sleep. Its doorbell must ring once `progress` has something to do.
  virtual void arm() = 0;

  virtual void send_heartbeat(const Heartbeat& heartbeat) = 0;
  virtual LinkState state(size_t peer) const = 0;

  // For a forked child: let go of descriptors, without a word to the peers.
  virtual void disown() = 0;
};

// `messages` gets the frames that arrive on the links.
using TransportFactory =
    std::function<std::unique_ptr<Transport>(Group& group, Link::Listener& messages)>;

}  // namespace plait
