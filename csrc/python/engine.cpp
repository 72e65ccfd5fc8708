// The Python classes Engine and Operation.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "core/transport/tcp.hpp"
#include "python/gil.hpp"
#include "python/py_engine.hpp"

namespace plait {
namespace {

using namespace nb::literals;

void bind_arguments(nb::module_& module) {
  nb::class_<OwnedArguments> arguments(module, "Arguments");
  arguments.def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, nb::handle>(),
                "operation"_a, "x"_a = nb::none(), "out"_a = nb::none(), "op"_a = nb::none(),
                "root"_a = nb::none(), "algorithm"_a = nb::none());
  for (const auto& [name, field] : kArgumentFields) {
    arguments.def_prop_ro(name, [at = field](OwnedArguments& it) { return nb::handle(it.*at); });
  }
  nb::enum_<Role>(module, "Role")
      .value("NONE", Role::none)
      .value("X", Role::x)
      .value("OUT", Role::out)
      .value("FRESH", Role::fresh);
}

nb::object repeat(nb::pointer_and_handle<PyEngine> self, const OwnedArguments& arguments,
                  bool background) {
  return self.p->repeat(self.h, arguments, background);
}

void remember(PyEngine& py_engine, const OwnedArguments& arguments, nb::handle_t<Call> call,
              Role input, Role output, Role result, std::vector<npy_intp> fresh_shape) {
  py_engine.cache.remember(arguments,
                           {nb::borrow(call), input, output, result, std::move(fresh_shape), {}});
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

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
      .def_ro("is_on_slow_link", &Snapshot::Wait::is_on_slow_link);
  nb::class_<Snapshot::Collective, Snapshot::Wait>(module, "PendingCollective")
      .def_ro("sequence", &Snapshot::Collective::sequence)
      .def_ro("awaited", &Snapshot::Collective::awaited)
      .def_ro("call_mismatch", &Snapshot::Collective::call_mismatch);
  nb::class_<Snapshot::Message, Snapshot::Wait>(module, "PendingMessage")
      .def_ro("sends", &Snapshot::Message::sends)
      .def_ro("peer", &Snapshot::Message::peer)
      .def_ro("tag", &Snapshot::Message::tag)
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
  bind_arguments(module);
  bind_snapshot(module);
  module.attr("ANY_PEER") = kAnyPeer;

  module.def("set_item_types", [](nb::type_object send, nb::type_object receive) {
    PlainMessages::send_type = reinterpret_cast<PyTypeObject*>(send.release().ptr());
    PlainMessages::receive_type = reinterpret_cast<PyTypeObject*>(receive.release().ptr());
  });

  nb::class_<Layout>(module, "Layout")
      .def(nb::init<size_t, size_t, size_t, size_t>(), "ranks"_a, "flags"_a, "half_bytes"_a,
           "pipe_bytes"_a)
      .def_ro("flags", &Layout::flags)
      .def_ro("half_bytes", &Layout::half_bytes)
      .def_prop_ro("bytes", &Layout::bytes);

  nb::class_<Operation>(module, "Operation")
      .def("done", [](const Operation& operation) { return operation.request.done(); })
      .def("observe", [](Operation& operation) { operation.request.is_observed = true; })
      .def("peer", [](const Operation& operation) { return operation.transfers.at(0).peer; });

  nb::class_<PyEngine>(module, "Engine")
      .def("__init__",
           [](PyEngine* self, std::shared_ptr<Process> process, size_t rank, const Layout& layout,
              int segment_fd, const std::vector<int>& heap_fds, bool crowded, size_t threads) {
             const size_t local = std::ranges::count_if(heap_fds, [](int fd) { return fd >= 0; });
             if (local != layout.ranks || heap_fds.at(rank) < 0) {
               throw nb::value_error("every rank on this host needs a heap");
             }
             new (self)
                 PyEngine(std::make_shared<Engine>(std::move(process), rank, layout, segment_fd,
                                                   heap_fds, crowded, threads, make_tcp_transport));
           })
      .def(
          "attach",
          [](PyEngine& py_engine, size_t peer, int socket) {
            py_engine.engine->connect(
                peer, std::make_unique<TcpAddress>(Descriptor(socket, "not a socket")));
          },
          nb::call_guard<WithoutGil>())
      .def("touch_staging", [](PyEngine& py_engine) { py_engine.engine->touch_staging(); })
      .def("raise_alarm", [](PyEngine& py_engine) { py_engine.engine->raise_alarm(); })
      .def_rw("watch", &PyEngine::watch)
      .def_ro("collectives", &PyEngine::collectives)
      .def_rw("repeats_messages", &PyEngine::repeats_messages)
      .def_prop_ro("stopped", [](PyEngine& py_engine) { return py_engine.engine->stopped(); })
      .def_prop_ro("troubled", [](PyEngine& py_engine) { return py_engine.engine->troubled(); })
      .def_prop_ro("reason", [](PyEngine& py_engine) { return py_engine.engine->reason(); })
      .def("remember", remember)
      .def("repeat", repeat)
      .def("announce_waiting",
           [](PyEngine& py_engine, size_t peer, bool is_on_slow_link) {
             py_engine.engine->announce_waiting(peer, is_on_slow_link);
           })
      .def(
          "run",
          [](nb::pointer_and_handle<PyEngine> self, nb::handle_t<Call> call, nb::handle input,
             nb::handle output,
             bool background) { return self.p->run(self.h, call, input, output, background); },
          "call"_a, "input"_a.none(), "output"_a.none(), "background"_a)
      .def("exchange", [](nb::pointer_and_handle<PyEngine> self, nb::list items,
                          bool background) { return self.p->exchange(self.h, items, background); })
      .def("wait", [](PyEngine& py_engine, Operation& operation) { py_engine.wait(operation); })
      .def(
          "snapshot", [](PyEngine& py_engine) { return py_engine.engine->snapshot(); },
          nb::call_guard<WithoutGil>())
      .def("status",
           [](PyEngine& py_engine, size_t peer) { return py_engine.engine->status(peer); })
      .def("record",
           [](PyEngine& py_engine, size_t peer, uint64_t sequence) -> nb::object {
             const auto record = py_engine.engine->record(peer, sequence);
             if (!record) return nb::none();
             return nb::make_tuple(record->first, to_bytes(record->second));
           })
      .def("announce_closing", [](PyEngine& py_engine) { py_engine.engine->announce_closing(); })
      .def("stop",
           [](PyEngine& py_engine, std::string_view reason) {
             py_engine.cache.clear();
             const WithoutGil released;
             py_engine.engine->stop(reason);
           })
      .def("disown", [](PyEngine& py_engine) { py_engine.engine->disown(); });
}

}  // namespace plait
