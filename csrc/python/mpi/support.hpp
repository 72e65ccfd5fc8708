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

// The object that a handle, such as a Datatype or an Op, refers to. Null for anything else.
inline nb::object state_of(PyObject* handle) {
  static PyObject* const name = PyUnicode_InternFromString("_state");
  PyObject* const state = PyObject_GetAttr(handle, name);
  if (!state) PyErr_Clear();
  return nb::steal(state);
}

}  // namespace plait::mpi
