#include "python/mpi/context.hpp"

#include <structmember.h>

namespace plait::mpi {
namespace {

template <class... Objects>
PyObject* call_with(nb::object (*body)(Caller&, Objects...), PyObject* self, PyObject* const* given,
                    size_t count) {
  PyObject* const result = guarded([&] {
    if (!nb::inst_ready(self) || count != sizeof...(Objects)) {
      refuse(PyExc_TypeError, "an open context and {} arguments are needed", sizeof...(Objects));
    }
    Context& context = *nb::inst_ptr<Context>(self);
    if (!context.engine.is_valid()) {
      nb::handle(self).attr("require_open")();
      throw std::logic_error("a context was neither open nor refused");
    }
    // Another thread may free the communicator meanwhile.
    const nb::object communicator = context.communicator, engine_object = context.engine;
    PyEngine& engine = *nb::inst_ptr<PyEngine>(engine_object);
    Caller caller{{communicator, engine_object, engine, 0, engine.trace ? Trace::ticks() : 0},
                  context,
                  self,
                  engine.engine->rank(),
                  engine.engine->ranks()};
    engine.require_running();
    return [&]<size_t... kAt>(std::index_sequence<kAt...>) {
      return body(caller, given[kAt]...);
    }(std::index_sequence_for<Objects...>());
  });
  if (!result) hand_to_handler(self);
  return result;
}

template <auto kBody>
PyObject* call_body(PyObject* self, PyObject* const* given, Py_ssize_t count) {
  return call_with(kBody, self, given, count);
}

// Plain methods of CPython, which are quicker to call than nanobind's.
template <auto kBody>
PyMethodDef method_of(const char* name) {
  return {name, PyCFunction(reinterpret_cast<void*>(call_body<kBody>)), METH_FASTCALL, nullptr};
}

PyMethodDef kContextMethods[] = {
    method_of<send>("send"),
    method_of<send_object>("send_object"),
    method_of<receive>("receive"),
    method_of<receive_object>("receive_object"),
    method_of<send_receive>("send_receive"),
    method_of<probe>("probe"),
    method_of<exchange>("exchange"),
    method_of<barrier>("barrier"),
    method_of<broadcast>("broadcast"),
    method_of<gather>("gather"),
    method_of<scatter>("scatter"),
    method_of<all_gather>("all_gather"),
    method_of<all_to_all>("all_to_all"),
    method_of<reduce>("reduce"),
    method_of<all_reduce>("all_reduce"),
    method_of<reduce_scatter>("reduce_scatter"),
    method_of<scan>("scan"),
    method_of<broadcast_object>("broadcast_object"),
    method_of<gather_object>("gather_object"),
    method_of<scatter_object>("scatter_object"),
    method_of<all_gather_object>("all_gather_object"),
    method_of<all_to_all_object>("all_to_all_object"),
    method_of<all_gather_small>("all_gather_small"),
    method_of<announce_reduce>("announce_reduce"),
};

void attach(Context& self, nb::object communicator, nb::pointer_and_handle<PyEngine> engine,
            uint16_t generation, int32_t first_peer, int32_t peers) {
  if (first_peer < 0 || peers < 0 || size_t(first_peer + peers) > engine.p->engine->ranks()) {
    throw nb::value_error("the peers are not ranks of the engine");
  }
  self = {std::move(communicator), nb::borrow(engine.h), generation, first_peer, peers};
}

}  // namespace

void hand_to_handler(PyObject* self) {
  nb::python_error error;
  const nb::object replacement =
      nb::steal(PyObject_CallMethod(self, "handled", "(O)", error.value().ptr()));
  if (replacement.is(error.value())) return error.restore();
  if (replacement.is_valid()) PyErr_SetObject(replacement.type().ptr(), replacement.ptr());
}

size_t Backlog::size() {
  while (!works_.empty() && nb::inst_ptr<Work>(works_.front().first)->has_ended()) {
    const auto [work, bytes] = std::move(works_.front());
    works_.pop_front();
    bytes_ -= bytes;
    nb::inst_ptr<Work>(work)->settle_if_done();
  }
  return works_.size();
}

void Backlog::add(nb::object work, size_t bytes) {
  bytes_ += works_.emplace_back(std::move(work), bytes + kOverheadBytes).second;
}

}  // namespace plait::mpi

void plait::bind_mpi(nb::module_& module) {
  using namespace nb::literals;
  mpi::bind_buffers(module);
  mpi::bind_direct_calls(module);
  nb::class_<mpi::Context> context(module, "MpiContext");
  context.def(nb::init<>()).def("attach", mpi::attach).def("detach", [](mpi::Context& self) {
    std::exchange(self, {});  // releasing objects may run Python, which must find it closed
  });
  for (PyMethodDef& each : mpi::kContextMethods) {
    context.attr(each.ml_name) =
        checked(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(context.ptr()), &each));
  }
  module.def("set_mpi_support", [](nb::module_ hooks) {
    const nb::object slot = hooks.attr("Handle").attr("_state");
    if (!Py_IS_TYPE(slot.ptr(), &PyMemberDescr_Type)) throw nb::type_error("expected a slot");
    mpi::handle_type = PyDescr_TYPE(slot.ptr());
    mpi::state_offset = reinterpret_cast<PyMemberDescrObject*>(slot.ptr())->d_member->offset;
    mpi::hooks_module = hooks.release();
  });
  module.def("mpi_load", [](nb::object pickle) { return mpi::load(std::move(pickle)); });
  module.def("set_mpi_pickle", mpi::set_pickle, "dumps"_a, "loads"_a, "protocol"_a.none(),
             "is_standard"_a);
  module.attr("MPI_CONSTANTS") =
      nb::make_tuple(mpi::kAnySource, mpi::kAnyTag, mpi::kProcNull, mpi::kLargestTag);
  module.attr("MPI_GENERATIONS") = UINT16_MAX / uint16_t(mpi::Channel::count) - 1;
  nb::list ops;
  for (const char* name : kOpNames) ops.append(name);
  module.attr("OPS") = nb::tuple(ops);
}
