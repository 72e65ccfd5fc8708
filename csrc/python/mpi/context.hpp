// The native side of an MPI communicator, and the calls that are its methods.
#pragma once

#include <deque>

#include "python/collective.hpp"
#include "python/mpi/buffers.hpp"

namespace plait::mpi {

// Messages on one never match receives on another.
enum class Channel : uint16_t { user, collective, claimed, count };

// Calls of at most this size return before their peers have made them, as programs expect of MPI.
constexpr size_t kSmallBytes = Matcher::kEagerBytes;

// Calls that have returned to the program, and go on with a copy of its data.
class Backlog {
 public:
  size_t size();
  bool has_room(size_t bytes) { return size(), bytes_ + bytes + kOverheadBytes <= kMostBytes; }
  void add(nb::object work, size_t bytes);

 private:
  static constexpr size_t kMostBytes = 256 << 20, kOverheadBytes = 1 << 10;

  std::deque<std::pair<nb::object, size_t>> works_;
  size_t bytes_ = 0;
};

struct Context {
  nb::object communicator, engine;  // null unless it is open
  // An engine may serve several communicators in turn, and each has its own channels.
  uint16_t generation = 0;
  // The ranks of the engine that messages go to. In an intercommunicator they are the other group.
  int32_t first_peer = 0, peers = 0;
  Backlog backlog;
};

struct Caller : plait::Caller {
  uint16_t context_of(Channel channel) const {
    return 1 + context.generation * uint16_t(Channel::count) + uint16_t(channel);
  }

  Context& context;
  nb::handle self;
  size_t rank, ranks;
};

// With an error set, which the communicator's error handler may replace.
[[gnu::cold]] void hand_to_handler(PyObject* context);

void bind_direct_calls(nb::module_& module);

// In datatypes.cpp.
nb::object packed(const Buffer& buffer);

// In collectives.cpp. An index of kOpNames, which is 0 for an op of the user's.
uint8_t op_index(PyObject* op);
// Checks the operands, each of which may have no blocks, and returns the kernel.
Kernel prepare_reduction(Buffer& input, Buffer& output, size_t input_count, size_t output_count,
                         uint8_t index, PyObject* op);
int32_t read_root(const Caller& caller, PyObject* root);
// For the collectives that reduce nothing. `label` is a dtype of one byte.
nb::object move(Caller& caller, OperationKind kind, int32_t root, const Buffer& input,
                const Buffer& output, bool is_async, const DType* label = nullptr);

// In messages.cpp. These are on the collective channel, and a peer is a rank of the engine.
nb::object send_bytes(Caller& caller, nb::object bytes, size_t peer, bool is_async);
nb::object receive_bytes(Caller& caller, size_t peer);

// In objects.cpp.
// Bytes, or with `may_borrow` perhaps a pickle in parts that are the object's own memory.
nb::object dump(PyObject* object, bool may_borrow);
// Both also take an array that has been received.
Buffer buffer_of(nb::object pickle);
nb::object load(nb::object pickle);
nb::object load(const std::byte* data, size_t bytes);
void set_pickle(nb::object dumps, nb::object loads, nb::object protocol, bool is_standard);

// The methods. _core.pyi describes their arguments.
using Object = PyObject*;
nb::object send(Caller&, Object buffer, Object dest, Object tag, Object mode, Object is_async);
nb::object send_object(Caller&, Object object, Object dest, Object tag, Object mode,
                       Object is_async, Object channel);
nb::object receive(Caller&, Object buffer, Object source, Object tag, Object status,
                   Object is_async, Object channel);
nb::object receive_object(Caller&, Object source, Object tag, Object status, Object is_async,
                          Object channel);
nb::object send_receive(Caller&, Object sendbuf, Object dest, Object sendtag, Object recvbuf,
                        Object source, Object recvtag, Object status, Object is_async);
nb::object probe(Caller&, Object source, Object tag, Object blocks, Object claim);
nb::object exchange(Caller&, Object sendbuf, Object send_form, Object destinations, Object recvbuf,
                    Object recv_form, Object sources, Object is_async);

nb::object barrier(Caller&, Object is_async);
nb::object broadcast(Caller&, Object buffer, Object root, Object is_async);
nb::object gather(Caller&, Object sendbuf, Object recvbuf, Object root, Object form,
                  Object is_async);
nb::object scatter(Caller&, Object sendbuf, Object recvbuf, Object root, Object form,
                   Object is_async);
nb::object all_gather(Caller&, Object sendbuf, Object recvbuf, Object form, Object is_async);
nb::object all_to_all(Caller&, Object sendbuf, Object recvbuf, Object form, Object is_async);
nb::object reduce(Caller&, Object sendbuf, Object recvbuf, Object op, Object root, Object is_async);
nb::object all_reduce(Caller&, Object sendbuf, Object recvbuf, Object op, Object is_async);
nb::object reduce_scatter(Caller&, Object sendbuf, Object recvbuf, Object counts, Object op,
                          Object is_async);
nb::object scan(Caller&, Object sendbuf, Object recvbuf, Object op, Object is_exclusive,
                Object is_async);

nb::object broadcast_object(Caller&, Object object, Object root);
nb::object gather_object(Caller&, Object object, Object root);
nb::object scatter_object(Caller&, Object objects, Object root);
nb::object all_gather_object(Caller&, Object object);
nb::object all_to_all_object(Caller&, Object objects);
nb::object all_gather_small(Caller&, Object object, Object purpose);
nb::object announce_reduce(Caller&, Object root);

}  // namespace plait::mpi
