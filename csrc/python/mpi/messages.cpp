// Messages by MPI's rules: a buffer is flat, and a message may be shorter than its receive.
#include "python/messages.hpp"

#include "python/gil.hpp"
#include "python/mpi/context.hpp"

namespace plait::mpi {
namespace {

using Kind = Transfer::Kind;

// As in _mpi/constants.py. A buffered send goes from a copy.
enum class SendMode { standard, synchronous, buffered };

constexpr TypeLabel kInParts = {"pickle in parts"};

Channel read_channel(PyObject* channel) { return Channel(integer(channel)); }

// Empty for PROC_NULL.
std::optional<Transfer> address(const Caller& caller, Kind kind, int64_t peer, int64_t tag,
                                Channel channel) {
  const bool sends = kind == Kind::send, is_any = !sends && peer == kAnySource;
  if (!is_any && peer != kProcNull && (peer < 0 || peer >= caller.context.peers)) {
    fail("ERR_RANK", "{} is {}; allowed: 0 to {}{} or PROC_NULL", sends ? "dest" : "source", peer,
         caller.context.peers - 1, sends ? "," : ", ANY_SOURCE");
  }
  const bool takes_any_tag = !sends && tag == kAnyTag;
  if (!takes_any_tag && (tag < 0 || (tag > kLargestTag && channel != Channel::claimed))) {
    fail("ERR_TAG", "the tag is {}; allowed: 0 to {}{}", tag, kLargestTag,
         sends ? "" : ", or ANY_TAG");
  }
  std::optional<Transfer> transfer;
  if (peer == kProcNull) return transfer;
  transfer.emplace();
  transfer->kind = kind, transfer->takes_any_tag = takes_any_tag, transfer->takes_misfits = true;
  transfer->size = Transfer::Size::up_to;
  transfer->serves_collective = channel == Channel::collective;
  transfer->peer = is_any ? kAnyPeer : caller.context.first_peer + peer;
  transfer->envelope.context = caller.context_of(channel);
  transfer->envelope.tag = takes_any_tag ? 0 : tag;
  transfer->envelope.item_bytes = 1;
  return transfer;
}

void add(Caller& caller, Operation& operation, Transfer transfer, const Buffer& buffer,
         bool copies = false) {
  const Block block = buffer[0];
  transfer.envelope.bytes = block.bytes();
  if (const DType* signature = block.type->signature)
    transfer.envelope.contents.type = signature->label;
  if (copies) {
    nb::object copy = packed(buffer);
    transfer.data = reinterpret_cast<std::byte*>(PyBytes_AS_STRING(copy.ptr()));
    operation.keep(std::move(copy));
  } else {
    if (block.is_contiguous() || !block.bytes()) {
      transfer.data = block.start();
    } else {
      transfer.scattered.reset(new Scattered{buffer.type_map()});
    }
    if (buffer.owner.is_valid()) operation.keep(buffer.owner);
  }
  // A program may free the datatype before the message is judged by it.
  if (!transfer.sends()) operation.keep(nb::borrow(block.type->object));
  add_transfer(caller, operation, std::move(transfer));
}

// What a receive was ready for.
struct Room {
  void judge(const Transfer& done, size_t rank, bool must_fill = false) const {
    const Frame& sent = done.envelope;
    const size_t bytes = count * type->size;
    const bool has_size = must_fill ? sent.bytes == bytes : sent.bytes <= bytes;
    const TypeLabel& label = sent.contents.type;
    const bool has_type =
        !sent.bytes || !label[0] || !type->signature || label == type->signature->label;
    if (has_size && label[0] == 'p' && label == kInParts && done.data) {
      return void(hook("flatten")(intptr_t(done.data), sent.bytes));
    }
    if (has_size && has_type) return;
    // The message may also be the start of a datatype with several parts.
    hook("judge_message")(done.peer, rank, sent.tag & kLargestTag, sent.bytes,
                          nb::str(label.data(), strnlen(label.data(), label.size())),
                          nb::handle(type->object), bytes, must_fill);
  }

  const Datatype* type;
  size_t count;
};

// A received message, as a Status tells of it.
struct Receipt {
  Receipt() = default;
  Receipt(const Transfer& done, int32_t first_peer)
      : source(done.peer - first_peer),
        tag(done.envelope.tag & kLargestTag),
        bytes(done.envelope.bytes) {}

  nb::object with(nb::handle extra) const { return nb::make_tuple(source, tag, bytes, extra); }

  void tell(PyObject* status) const {
    static const auto name = PyUnicode_InternFromString;
    static PyObject* const names[] = {name("source"), name("tag"), name("count"),
                                      name("cancelled")};
    if (status == Py_None) return;
    const nb::object values[] = {nb::int_(source), nb::int_(tag), nb::int_(bytes),
                                 nb::bool_(false)};
    for (size_t at = 0; at < std::size(names); ++at) {
      if (PyObject_SetAttr(status, names[at], values[at].ptr()) < 0) throw nb::python_error();
    }
  }

  int64_t source = kProcNull, tag = kAnyTag;
  size_t bytes = 0;
};

nb::object receive_nothing(PyObject* status, bool is_async) {
  Receipt().tell(status);
  return is_async ? nb::borrow(no_peer_state()) : nb::none();
}

// The receive, if there is one, is the operation's first transfer.
nb::object run_receive(Caller& caller, std::optional<Room> room, PyObject* status, bool is_async,
                       auto fill) {
  if (!room) {
    if (!is_async) Receipt().tell(status);
    return run(caller, is_async, is_async ? Receipt().with(nb::none()) : nb::none(), fill);
  }
  const int32_t first_peer = caller.context.first_peer;
  if (!is_async) {
    return run(caller, false, Py_None, fill, [&](Operation& operation) {
      Receipt(operation.transfers[0], first_peer).tell(status);
      room->judge(operation.transfers[0], caller.rank);
      return nb::none();
    });
  }
  return run(caller, true, Py_None, fill, [room = *room, first_peer](Operation& operation) {
    room.judge(operation.transfers[0], operation.engine.rank());
    return Receipt(operation.transfers[0], first_peer).with(nb::none());
  });
}

// A sender that has used up its credit first waits for a while, as its receiver may only be slow.
bool runs_ahead(Caller& caller, const std::shared_ptr<Operation>& operation) {
  Engine* const engine = caller.engine.engine.get();
  Backlog& backlog = caller.context.backlog;
  if (!backlog.size()) {
    Request* const request = &operation->request;
    Backoff backoff = engine->backoff();
    if (const WithoutGil released; Engine::wait({&engine, 1}, {&request, 1}, backoff)) return false;
  }
  const size_t bytes = operation->bytes;
  if (!backlog.has_room(bytes)) return false;
  nb::object copy = checked(PyBytes_FromStringAndSize(nullptr, std::max<size_t>(bytes, 1)));
  auto* const memory = reinterpret_cast<std::byte*>(PyBytes_AS_STRING(copy.ptr()));
  if (!engine->detach(operation->transfers[0], memory)) return false;
  operation->keep_only(std::move(copy));
  backlog.add(Work::adopt(caller, operation), bytes);
  return true;
}

nb::object run_send(Caller& caller, std::optional<Transfer> transfer, const Buffer& buffer,
                    SendMode mode, bool is_async) {
  if (!transfer) return is_async ? nb::borrow(sent_state()) : nb::none();
  PyEngine& engine = caller.engine;
  const auto operation = std::make_shared<Operation>(*engine.engine);
  transfer->is_synchronous = mode == SendMode::synchronous;
  add(caller, *operation, std::move(*transfer), buffer, mode == SendMode::buffered);
  engine.record(*operation, is_async ? Trace::Phase::start : Trace::Phase::call, caller.began);
  engine.start(*operation, !is_async && !caller.context.backlog.size());
  if (!operation->request.done()) {
    if (is_async) return Work::adopt(caller, operation);
    const bool is_small = mode == SendMode::standard && operation->bytes <= kSmallBytes;
    if (is_small && runs_ahead(caller, operation)) return nb::none();
    if (!operation->request.done()) engine.wait(*operation, false);
  }
  caller.began = engine.record_end(*operation);
  return is_async ? nb::borrow(sent_state()) : nb::none();
}

// As in mpi4py, the buffer of a message to or from PROC_NULL is not looked at.
Buffer buffer_for(const std::optional<Transfer>& transfer, PyObject* spec) {
  return transfer ? Buffer(spec, !transfer->sends()) : Buffer();
}

std::optional<Room> room_in(const Buffer& buffer) {
  return buffer.blocks() ? std::optional(Room{buffer[0].type, buffer[0].count}) : std::nullopt;
}

bool may_overlap(const Buffer& a, const Buffer& b) {
  if (!a.bytes() || !b.bytes()) return false;
  const Block one = a[0], other = b[0];
  if (!one.is_contiguous() || !other.is_contiguous()) return one.address == other.address;
  return one.start() < other.start() + other.bytes() && other.start() < one.start() + one.bytes();
}

// `edges` has a peer and a tag for each block. A form of None gives one block to all.
void add_edges(Caller& caller, Operation& operation, Kind kind, PyObject* spec, PyObject* form,
               PyObject* edges, std::vector<Room>& rooms) {
  const size_t count = nb::len(edges);
  if (!count) return;
  const bool is_one = form == Py_None;
  const Buffer buffer(spec, kind != Kind::send, is_one ? 1 : count,
                      is_one ? Buffer::Form::equal : Buffer::Form(integer(form)));
  for (size_t at = 0; at < count; ++at) {
    const nb::object edge = nb::handle(edges)[at];
    auto transfer = address(caller, kind, nb::cast<int64_t>(edge[0]), nb::cast<int64_t>(edge[1]),
                            Channel::collective);
    if (!transfer) continue;
    const Buffer block = buffer.only(is_one ? 0 : at);
    add(caller, operation, std::move(*transfer), block);
    if (kind != Kind::send) rooms.push_back(*room_in(block));
  }
}

}  // namespace

nb::object send(Caller& caller, Object spec, Object dest, Object tag, Object mode,
                Object is_async) {
  auto transfer = address(caller, Kind::send, integer(dest), integer(tag), Channel::user);
  const Buffer buffer = buffer_for(transfer, spec);
  return run_send(caller, std::move(transfer), buffer, SendMode(integer(mode)), is_true(is_async));
}

nb::object send_object(Caller& caller, Object object, Object dest, Object tag, Object mode,
                       Object is_async, Object channel) {
  auto transfer = address(caller, Kind::send, integer(dest), integer(tag), read_channel(channel));
  // The program may change the object as soon as the call has returned.
  const nb::object pickle = transfer ? dump(object, !is_true(is_async)) : nb::object();
  const Buffer buffer = transfer ? buffer_of(pickle) : Buffer();
  if (transfer && !PyBytes_Check(pickle.ptr())) transfer->envelope.contents.type = kInParts;
  const bool is_synchronous = SendMode(integer(mode)) == SendMode::synchronous;
  return run_send(caller, std::move(transfer), buffer,
                  is_synchronous ? SendMode::synchronous : SendMode::standard, is_true(is_async));
}

nb::object send_bytes(Caller& caller, nb::object bytes, size_t peer, bool is_async) {
  return run_send(caller, address(caller, Kind::send, peer, 0, Channel::collective),
                  buffer_of(std::move(bytes)), SendMode::standard, is_async);
}

nb::object receive(Caller& caller, Object spec, Object source, Object tag, Object status,
                   Object is_async, Object channel) {
  auto transfer =
      address(caller, Kind::receive, integer(source), integer(tag), read_channel(channel));
  if (!transfer) return receive_nothing(status, is_true(is_async));
  const Buffer buffer(spec, true);
  return run_receive(caller, room_in(buffer), status, is_true(is_async), [&](Operation& operation) {
    add(caller, operation, std::move(*transfer), buffer);
  });
}

nb::object receive_object(Caller& caller, Object source, Object tag, Object status, Object is_async,
                          Object channel) {
  auto transfer =
      address(caller, Kind::receive, integer(source), integer(tag), read_channel(channel));
  if (!transfer) return receive_nothing(status, is_true(is_async));
  const auto fill = [&](Operation& operation) {
    transfer->size = Transfer::Size::any;
    add_transfer(caller, operation, std::move(*transfer));
  };
  const int32_t first_peer = caller.context.first_peer;
  if (is_true(is_async)) {
    // Its waiter unpickles it, and not whichever thread finds it done.
    return run(caller, true, Py_None, fill, [first_peer](Operation& operation) {
      const Transfer& done = operation.transfers[0];
      const size_t bytes = done.envelope.bytes;
      return Receipt(done, first_peer)
          .with(bytes ? array_over_shared(done.allocated, bytes) : nb::none());
    });
  }
  return run(caller, false, Py_None, fill, [&](Operation& operation) {
    const Transfer& done = operation.transfers[0];
    Receipt(done, first_peer).tell(status);
    const size_t bytes = done.envelope.bytes;
    if (bytes > kSmallBytes) return load(array_over_shared(done.allocated, bytes));
    return bytes ? load(done.data, bytes) : nb::none();
  });
}

nb::object receive_bytes(Caller& caller, size_t peer) {
  const auto fill = [&](Operation& operation) {
    auto transfer = address(caller, Kind::receive, peer, 0, Channel::collective);
    transfer->size = Transfer::Size::any;
    add_transfer(caller, operation, std::move(*transfer));
  };
  return run(caller, false, Py_None, fill, [](Operation& operation) {
    return array_over_shared(operation.transfers[0].allocated,
                             operation.transfers[0].envelope.bytes);
  });
}

nb::object send_receive(Caller& caller, Object sendbuf, Object dest, Object sendtag, Object recvbuf,
                        Object source, Object recvtag, Object status, Object is_async) {
  auto sent = address(caller, Kind::send, integer(dest), integer(sendtag), Channel::user);
  auto received = address(caller, Kind::receive, integer(source), integer(recvtag), Channel::user);
  const Buffer from = buffer_for(sent, sendbuf), to = buffer_for(received, recvbuf);
  return run_receive(caller, room_in(to), status, is_true(is_async), [&](Operation& operation) {
    operation.transfers.reserve(2);
    if (received) add(caller, operation, std::move(*received), to);
    if (sent) add(caller, operation, std::move(*sent), from, may_overlap(from, to));
  });
}

nb::object probe(Caller& caller, Object source, Object tag, Object blocks, Object claim) {
  auto transfer = address(caller, Kind::probe, integer(source), integer(tag), Channel::user);
  if (!transfer) return Receipt().with(nb::none());
  if (is_true(claim)) {
    static uint64_t claims = 0;
    transfer->claims_for = caller.context_of(Channel::claimed);
    transfer->envelope.id = claims++ % (uint64_t{1} << 32) * (kLargestTag + 1);
  }
  PyEngine& engine = caller.engine;
  Operation operation(*engine.engine);
  add_transfer(caller, operation, std::move(*transfer));
  if (!run_probe(caller, operation, is_true(blocks))) return nb::none();
  const Transfer& done = operation.transfers[0];
  return Receipt(done, caller.context.first_peer).with(nb::int_(done.envelope.tag));
}

nb::object exchange(Caller& caller, Object sendbuf, Object send_form, Object destinations,
                    Object recvbuf, Object recv_form, Object sources, Object is_async) {
  const auto rooms = std::make_shared<std::vector<Room>>();
  const auto fill = [&](Operation& operation) {
    add_edges(caller, operation, Kind::receive, recvbuf, recv_form, sources, *rooms);
    add_edges(caller, operation, Kind::send, sendbuf, send_form, destinations, *rooms);
  };
  return run(caller, is_true(is_async), Py_None, fill, [rooms](Operation& operation) {
    for (size_t at = 0; const Room& room : *rooms) {
      room.judge(operation.transfers[at++], operation.engine.rank(), true);
    }
    return nb::none();
  });
}

}  // namespace plait::mpi
