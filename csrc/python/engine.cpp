// The Python classes Engine and Operation.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/socket.h>

#include <cstring>

#include "core/transport/ofi.hpp"
#include "core/transport/tcp.hpp"
#include "python/gil.hpp"
#include "python/work.hpp"

namespace plait {
namespace {

using namespace nb::literals;

// A call that only takes a sequence number.
nb::object refuse(nb::pointer_and_handle<PyEngine> self, nb::handle communicator,
                  uint64_t signature, nb::bytes description) {
  Caller caller{communicator, self.h, *self.p, 0, Trace::ticks()};
  return run(caller, true, Py_None, [&](Operation& operation) {
    operation.call = std::make_shared<Call>(
        signature, std::string_view(description.c_str(), description.size()));
    operation.invocation = {.call = operation.call.get(), .request = &operation.request};
    operation.sequence = self.p->collectives + 1;
  });
}

void make_engine(PyEngine* self, std::shared_ptr<Process> process, size_t rank,
                 const Layout& layout, int segment_fd, const std::vector<int>& heap_fds,
                 bool crowded, size_t threads, std::optional<std::string> fabric_host) {
  const size_t local = std::ranges::count_if(heap_fds, [](int fd) { return fd >= 0; });
  if (local != layout.ranks || heap_fds.at(rank) < 0) {
    throw nb::value_error("every rank on this host needs a heap");
  }
  new (self) PyEngine(std::make_shared<Engine>(
      std::move(process), rank, layout, GroupMemory::of_files(layout, segment_fd, heap_fds),
      crowded, threads, fabric_host ? ofi_transport_at(*fabric_host) : make_tcp_transport));
}

// For some ranks of `parent` on this host, in a segment that the first of them has lent.
void make_child_engine(PyEngine* self, PyEngine& parent, std::shared_ptr<Process> process,
                       size_t rank, const Layout& layout, const std::vector<size_t>& members,
                       uint64_t offset, bool crowded, size_t threads) {
  if (members.size() != layout.ranks || rank >= members.size())
    throw nb::value_error("the layout is for other members");
  auto memory = parent.engine->memory_for(members, offset, layout);
  if (!memory) parent.refuse();
  new (self) PyEngine(std::make_shared<Engine>(std::move(process), rank, layout, std::move(*memory),
                                               crowded, threads, nullptr));
}

// Returns when a peer has failed, or the engine has stopped.
void await_alarm(PyEngine& self) {
  while (!self.engine->stopped() && !self.engine->is_alarmed())
    std::this_thread::sleep_for(2 * kTick);
}

// The bytes that a rank on this host has lent.
nb::object borrow(PyEngine& self, size_t lender, uint64_t offset, size_t bytes) {
  const auto heap = self.engine->heap_of(lender);
  if (!heap) self.refuse();
  const auto segment = std::make_shared<Segment>(*heap, offset, bytes);
  return array_over_shared({segment, segment->data()}, bytes);
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// If the link wants more lanes, the peer's rank is sent to the socket `requests`, as 32 bits.
void attach_socket(PyEngine& self, int32_t peer, int socket, TlsSession* tls, size_t lane,
                   std::optional<int> requests) {
  auto address = std::make_unique<TcpAddress>(Descriptor(socket, "not a socket"));
  address->lane = lane;
  // The session moves out of its Python object, as the engine may not take Python's lock to free
  // it.
  if (tls) address->tls = std::make_unique<TlsSession>(std::move(*tls));
  if (requests) {
    address->ask_for_lanes = [=] {
      ::send(*requests, &peer, sizeof peer, MSG_DONTWAIT | MSG_NOSIGNAL);
    };
  }
  const WithoutGil released;
  self.engine->connect(peer, std::move(address));
}

void attach_fabric(PyEngine& self, size_t peer, int socket, nb::bytes card) {
  auto address = std::make_unique<OfiAddress>(Descriptor(socket, "not a socket"),
                                              std::string(card.c_str(), card.size()));
  const WithoutGil released;
  self.engine->connect(peer, std::move(address));
}

nb::bytes card_for(PyEngine& self, size_t peer) {
  std::string card;
  {
    const WithoutGil released;
    card = self.engine->card(peer);
  }
  return to_bytes(card);
}

void bind_snapshot(nb::module_& module) {
  nb::class_<Frame>(module, "Frame")
      .def_ro("tag", &Frame::tag)
      .def_ro("bytes", &Frame::bytes)
      .def_ro("item_bytes", &Frame::item_bytes)
      .def_prop_ro("axes", [](const Frame& frame) { return frame.contents.shape.axes; })
      .def_prop_ro("dtype", [](const Frame& frame) {
        return nb::bytes(frame.contents.type.data(),
                         strnlen(frame.contents.type.data(), frame.contents.type.size()));
      });
  nb::class_<MessageMismatch>(module, "MessageMismatch")
      .def_ro("sender", &MessageMismatch::sender)
      .def_ro("sent", &MessageMismatch::sent)
      .def_ro("expected", &MessageMismatch::expected);
  nb::class_<CallMismatch>(module, "CallMismatch")
      .def_ro("peer", &CallMismatch::peer)
      .def_prop_ro("in_counts", [](CallMismatch& it) { return it.in == CallMismatch::In::counts; })
      .def_prop_ro("in_shape", [](CallMismatch& it) { return it.in == CallMismatch::In::shape; })
      .def_ro("sent", &CallMismatch::sent)
      .def_ro("expected", &CallMismatch::expected)
      .def_ro("own_sent", &CallMismatch::own_sent)
      .def_ro("own_expected", &CallMismatch::own_expected);
  nb::class_<Snapshot::Wait>(module, "PendingWait")
      .def_ro("stalled_seconds", &Snapshot::Wait::stalled_seconds)
      .def_prop_ro("waiter", [](const Snapshot::Wait& wait) { return int(wait.waiter); })
      .def_ro("is_one_of_several", &Snapshot::Wait::is_one_of_several)
      .def_ro("is_on_slow_link", &Snapshot::Wait::is_on_slow_link);
  nb::class_<Snapshot::Collective, Snapshot::Wait>(module, "PendingCollective")
      .def_ro("sequence", &Snapshot::Collective::sequence)
      .def_ro("awaited", &Snapshot::Collective::awaited)
      .def_ro("call_mismatch", &Snapshot::Collective::call_mismatch);
  nb::class_<Snapshot::Message, Snapshot::Wait>(module, "PendingMessage")
      .def_ro("sends", &Snapshot::Message::sends)
      .def_ro("peer", &Snapshot::Message::peer)
      .def_ro("tag", &Snapshot::Message::tag)
      .def_ro("is_any_tag", &Snapshot::Message::is_any_tag)
      .def_ro("serves_collective", &Snapshot::Message::serves_collective)
      .def_ro("is_observed", &Snapshot::Message::is_observed);
  nb::class_<Snapshot::Liveness>(module, "Liveness")
      .def_ro("is_linked", &Snapshot::Liveness::is_linked)
      .def_ro("silent_seconds", &Snapshot::Liveness::silent_seconds)
      .def_ro("main_blocked_seconds", &Snapshot::Liveness::main_blocked_seconds)
      .def_ro("other_blocked_seconds", &Snapshot::Liveness::other_blocked_seconds);
  nb::class_<Snapshot>(module, "Snapshot")
      .def_ro("collective", &Snapshot::collective)
      .def_ro("messages", &Snapshot::messages)
      .def_ro("liveness", &Snapshot::liveness)
      .def_ro("active_links", &Snapshot::active_links)
      .def_ro("message_mismatch", &Snapshot::message_mismatch)
      .def_ro("ended_links", &Snapshot::ended_links)
      .def_ro("unacknowledged_links", &Snapshot::unacknowledged_links)
      .def_ro("failed_links", &Snapshot::failed_links)
      .def_ro("fault", &Snapshot::fault);
  nb::class_<PeerStatus>(module, "PeerStatus")
      .def_prop_ro("state", [](const PeerStatus& status) { return int(status.state); })
      .def_prop_ro("reason", [](const PeerStatus& status) { return to_bytes(status.reason); })
      .def_ro("entered", &PeerStatus::entered)
      .def_ro("finished", &PeerStatus::finished)
      .def_ro("waited_for", &PeerStatus::waited_for)
      .def_ro("seconds_since_wait", &PeerStatus::seconds_since_wait)
      .def_ro("seconds_since_flow", &PeerStatus::seconds_since_flow);
}

}  // namespace

void bind_engine(nb::module_& module) {
  bind_snapshot(module);
  module.attr("ANY_PEER") = kAnyPeer;

  nb::list names;
  for (const char* name : kOperationNames) names.append(name);
  module.attr("OPERATIONS") = nb::tuple(names);

  nb::class_<Layout>(module, "Layout")
      .def(nb::init<size_t, size_t, size_t, size_t>(), "ranks"_a, "flags"_a, "half_bytes"_a,
           "pipe_bytes"_a)
      .def_ro("flags", &Layout::flags)
      .def_ro("half_bytes", &Layout::half_bytes)
      .def_prop_ro("bytes", &Layout::bytes);

  nb::class_<PyEngine>(module, "Engine")
      .def("__init__", make_engine, "process"_a, "rank"_a, "layout"_a, "segment"_a, "heaps"_a,
           "crowded"_a, "threads"_a, "fabric_host"_a = nb::none())
      .def("__init__", make_child_engine)
      .def_rw("hooks", &PyEngine::hooks)
      .def_rw("log", &PyEngine::log)
      .def_ro("collectives", &PyEngine::collectives)
      .def_ro("has_lost_work", &PyEngine::has_lost_work)
      .def_rw("has_raised", &PyEngine::has_raised)
      .def_prop_ro("stopped", [](PyEngine& self) { return self.engine->stopped(); })
      .def_prop_ro("troubled", [](PyEngine& self) { return self.engine->troubled(); })
      .def_prop_ro("reason", [](PyEngine& self) { return self.engine->reason(); })
      .def_prop_ro("has_works", [](PyEngine& self) { return !self.works.empty(); })
      .def("works",
           [](PyEngine& self) {
             nb::list works;
             for (Work* work : self.works) works.append(nb::handle(work->self()));
             return works;
           })
      .def("settle", &PyEngine::settle)
      .def("refuse", refuse)
      .def("trace_to",
           [](PyEngine& self, int fd, size_t events) { self.trace.emplace(fd, events); })
      .def("attach", attach_socket, "peer"_a, "socket"_a, "tls"_a = nb::none(), "lane"_a = 0,
           "requests"_a = nb::none())
      .def("attach_fabric", attach_fabric)
      .def("card", card_for)
      .def("touch_staging", [](PyEngine& self) { self.engine->touch_staging(); })
      .def("raise_alarm", [](PyEngine& self) { self.engine->raise_alarm(); })
      .def("note_death", [](PyEngine& self) { self.engine->note_death(); })
      .def("await_alarm", await_alarm, nb::call_guard<WithoutGil>())
      .def("borrow", borrow)
      .def("announce_waiting",
           [](PyEngine& self, size_t peer, bool is_on_slow_link) {
             self.engine->announce_waiting(peer, is_on_slow_link);
           })
      .def("announce_closing", [](PyEngine& self) { self.engine->announce_closing(); })
      .def(
          "snapshot", [](PyEngine& self) { return self.engine->snapshot(); },
          nb::call_guard<WithoutGil>())
      .def("status", [](PyEngine& self, size_t peer) { return self.engine->status(peer); })
      .def("record",
           [](PyEngine& self, size_t peer, uint64_t sequence) -> nb::object {
             const auto record = self.engine->record(peer, sequence);
             if (!record) return nb::none();
             return nb::make_tuple(record->first, to_bytes(record->second));
           })
      .def(
          "stop", [](PyEngine& self, std::string_view reason) { self.engine->stop(reason); },
          nb::call_guard<WithoutGil>())
      .def("release",
           [](PyEngine& self) {
             self.selections.clear();
             self.trace.reset();
           })
      .def("disown", [](PyEngine& self) { self.engine->disown(); });
}

}  // namespace plait
