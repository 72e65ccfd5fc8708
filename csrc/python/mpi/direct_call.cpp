// Methods of plait.MPI that spare the common case a Python frame; see _mpi/direct.py.
//
// Each has a Python function that says what it does, and that is called in any other case.
#include <Python.h>
#include <structmember.h>

#include "python/mpi/context.hpp"

namespace plait::mpi {
namespace {

constexpr size_t kMostValues = 16;

// The pointers are borrowed from `attributes`.
struct DirectCall {
  PyObject_HEAD;
  vectorcallfunc vectorcall;
  PyObject *attributes, *function;
  PyObject* (*body)(PyObject*, PyObject* const*, Py_ssize_t);
  // The parameters' defaults, which are null if there are none, and then the body's constants.
  PyObject *values[kMostValues], *names[kMostValues];
  uint8_t parameters, passed, places[kMostValues];
  int8_t unused;  // a parameter that must be None
  PyTypeObject* state_type;
  bool starts_request;
};

PyObject* in_python(const DirectCall& self, PyObject* const* given, size_t flags,
                    PyObject* keywords) {
  return PyObject_Vectorcall(self.function, given, flags, keywords);
}

bool find_values(const DirectCall& self, PyObject* const* given, size_t count, PyObject* keywords,
                 PyObject** values) {
  if (count > self.parameters) return false;
  std::ranges::copy(self.values, values);
  for (size_t at = 0; at < count; ++at) values[at] = given[at];
  const auto end = self.names + self.parameters;
  for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); ++k) {
    const auto named = std::find(self.names + count, end, PyTuple_GET_ITEM(keywords, k));
    if (named == end) return false;
    values[named - self.names] = given[count + k];
  }
  return std::find(values, values + self.parameters, nullptr) == values + self.parameters &&
         (self.unused < 0 || values[self.unused] == Py_None);
}

// It takes the reference.
PyObject* request_for(PyObject* state) {
  static auto* const type = reinterpret_cast<PyTypeObject*>(hook("Request").release().ptr());
  PyObject* const request = type->tp_alloc(type, 0);
  request ? void(state_slot(request) = state) : Py_DECREF(state);
  return request;
}

PyObject* call_context(PyObject* object, PyObject* const* given, size_t flags, PyObject* keywords) {
  const DirectCall& self = *reinterpret_cast<DirectCall*>(object);
  const size_t count = PyVectorcall_NARGS(flags);
  PyObject *values[kMostValues], *passed[kMostValues];
  const nb::object state = count ? state_of(given[0]) : nb::object();
  if (!state.is_valid() || !Py_IS_TYPE(state.ptr(), self.state_type) ||
      !find_values(self, given + 1, count - 1, keywords, values)) {
    return in_python(self, given, flags, keywords);
  }
  for (size_t at = 0; at < self.passed; ++at) passed[at] = values[self.places[at]];
  PyObject* const result = self.body(state.ptr(), passed, self.passed);
  return result && self.starts_request ? request_for(result) : result;
}

// Returns whether it is of a kind that needs no Python, and then it is null.
bool completes(PyObject* request) {
  static const nb::handle work_type = nb::type<Work>(), type = hook("Request").release();
  if (!Py_IS_TYPE(request, reinterpret_cast<PyTypeObject*>(type.ptr()))) return false;
  const nb::object state = nb::borrow(state_slot(request));
  const bool is_work = state.is_valid() && state.type().is(work_type);
  if (!is_work && !state.is(Py_None) && !state.is(sent_state()) && !state.is(no_peer_state())) {
    return false;
  }
  Py_SETREF(state_slot(request), Py_NewRef(Py_None));
  if (is_work) nb::inst_ptr<Work>(state)->wait();
  return true;
}

// Request.Wait, or with a class before the requests Request.Waitall. Neither has statuses.
PyObject* call_wait(PyObject* object, PyObject* const* given, size_t flags, PyObject* keywords) {
  const DirectCall& self = *reinterpret_cast<DirectCall*>(object);
  static const nb::handle world = hook("WORLD").release();
  const size_t count = keywords ? 0 : PyVectorcall_NARGS(flags);
  PyObject* const is_done = guarded([&] {
    if (count == 1) return nb::bool_(completes(given[0]));
    bool all = count == 2 && PyType_Check(given[0]) && PyList_CheckExact(given[1]);
    for (Py_ssize_t at = 0; all && at < PyList_GET_SIZE(given[1]); ++at) {
      all = completes(nb::borrow(PyList_GET_ITEM(given[1], at)).ptr());
    }
    return nb::bool_(all);
  });
  if (!is_done) hand_to_handler(world.ptr());
  if (is_done != Py_False) return is_done;
  Py_DECREF(is_done);
  return in_python(self, given, flags, keywords);
}

PyObject* bind_instance(PyObject* self, PyObject* instance, PyObject*) {
  return instance ? PyMethod_New(self, instance) : Py_NewRef(self);
}

void destroy_call(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(reinterpret_cast<DirectCall*>(self)->attributes);
  type->tp_free(self);
  Py_DECREF(type);
}

PyMemberDef kDirectMembers[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(DirectCall, vectorcall), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(DirectCall, attributes), READONLY, nullptr},
    {}};
PyGetSetDef kDirectProperties[] = {{"__dict__", PyObject_GenericGetDict}, {}};
PyType_Slot kDirectSlots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                              {Py_tp_descr_get, reinterpret_cast<void*>(bind_instance)},
                              {Py_tp_dealloc, reinterpret_cast<void*>(destroy_call)},
                              {Py_tp_members, kDirectMembers},
                              {Py_tp_getset, kDirectProperties},
                              {}};
PyType_Spec kDirectSpec = {"plait._core.DirectCall", sizeof(DirectCall), 0,
                           Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                               Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           kDirectSlots};

nb::object wrap(nb::handle function, vectorcallfunc vectorcall) {
  static const nb::handle type = checked(PyType_FromSpec(&kDirectSpec)).release();
  nb::object object = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  DirectCall& self = *reinterpret_cast<DirectCall*>(object.ptr());
  self.vectorcall = vectorcall, self.function = function.ptr();
  return nb::module_::import_("functools").attr("update_wrapper")(object, function);
}

// `route` is the Route of _mpi/direct.py.
nb::object wrap_call(nb::handle function, nb::handle route) {
  const nb::object object = wrap(function, call_context), method = route.attr("method");
  const nb::tuple names(route.attr("names")), values(route.attr("values")),
      places(route.attr("places"));
  if (!Py_IS_TYPE(method.ptr(), &PyMethodDescr_Type) ||
      std::max(values.size(), places.size()) > kMostValues) {
    throw nb::value_error("the route leads to no method of a context");
  }
  object.attr("_route") = route;
  DirectCall& self = *reinterpret_cast<DirectCall*>(object.ptr());
  self.body = reinterpret_cast<decltype(self.body)>(reinterpret_cast<void*>(
      reinterpret_cast<PyMethodDescrObject*>(method.ptr())->d_method->ml_meth));
  for (nb::handle name : names) self.names[self.parameters++] = name.ptr();
  for (size_t at = 0; nb::handle value : values)
    self.values[at++] = value.is(Py_Ellipsis) ? nullptr : value.ptr();
  for (nb::handle place : places) self.places[self.passed++] = nb::cast<uint8_t>(place);
  self.unused = nb::cast<int8_t>(route.attr("unused"));
  self.state_type = reinterpret_cast<PyTypeObject*>(route.attr("state_type").ptr());
  self.starts_request = nb::cast<bool>(route.attr("starts_request"));
  return object;
}

}  // namespace

void bind_direct_calls(nb::module_& module) {
  module.def("mpi_direct_call", wrap_call);
  module.def("mpi_direct_wait", [](nb::handle function) { return wrap(function, call_wait); });
}

}  // namespace plait::mpi
