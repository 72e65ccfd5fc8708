// The way from plait.MPI's native calls to Python, for what is rare and for errors.
// See _mpi/support.py.
#pragma once

#include "python/support.hpp"

namespace plait::mpi {

constexpr int64_t kAnySource = -1, kAnyTag = -1, kProcNull = -2, kLargestTag = INT32_MAX;

inline nb::handle hooks_module;

inline nb::object hook(const char* name) { return hooks_module.attr(name); }

// Raises an MPI.Exception of this class, such as "ERR_RANK". `format` is for Python's str.format.
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* error_class, const char* format,
                                                 const auto&... values) {
  const nb::object error = hook("error_named")(error_class, nb::str(format).format(values...));
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

// For what mpi4py itself refuses, with one of Python's own exceptions.
[[noreturn, gnu::cold, gnu::noinline]] void refuse(PyObject* kind, const char* format,
                                                   const auto&... values) {
  PyErr_SetObject(kind, nb::str(format).format(values...).ptr());
  throw nb::python_error();
}

inline int64_t integer(PyObject* value) {
  const int64_t number = PyLong_AsLongLong(value);
  if (number == -1 && PyErr_Occurred()) throw nb::python_error();
  return number;
}

// The base of Comm, Datatype and the others, and the place of `_state` among its `__slots__`.
inline PyTypeObject* handle_type = nullptr;
inline Py_ssize_t state_offset = 0;

inline PyObject*& state_slot(PyObject* handle) {
  return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(handle) + state_offset);
}

// Null for anything but a handle of this class.
inline nb::object state_of(PyObject* handle,
                           nb::handle kind = reinterpret_cast<PyObject*>(handle_type)) {
  const bool is_handle = PyObject_TypeCheck(handle, reinterpret_cast<PyTypeObject*>(kind.ptr()));
  return is_handle ? nb::borrow(state_slot(handle)) : nb::object();
}

// The states of requests that are complete from the start: of a send, and of a receive from
// PROC_NULL.
inline nb::handle sent_state() {
  static const nb::handle state = hook("SENT").release();
  return state;
}
inline nb::handle no_peer_state() {
  static const nb::handle state = hook("NO_PEER").release();
  return state;
}

}  // namespace plait::mpi
