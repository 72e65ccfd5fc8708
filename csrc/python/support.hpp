// The core's way to Python: for what is rare, and for errors. See operands/support.py.
#pragma once

#include <cstdint>

#include "python/numpy.hpp"

namespace plait {

inline nb::handle support_module;

inline nb::object support(const char* name) { return support_module.attr(name); }

// `format` is for Python's str.format.
[[noreturn, gnu::cold, gnu::noinline]] void raise_error(const char* kind, const char* format,
                                                        const auto&... values) {
  PyErr_SetObject(support(kind).ptr(), nb::str(format).format(values...).ptr());
  throw nb::python_error();
}

[[noreturn]] void reject(const char* format, const auto&... values) {
  raise_error("ArgumentError", format, values...);
}

inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// For a function that Python calls directly: null, with the error set, if `body` throws.
inline PyObject* guarded(auto body) noexcept {
  try {
    return nb::object(body()).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

inline bool is_true(PyObject* value) {
  if (value == Py_False) return false;
  const int truth = PyObject_IsTrue(value);
  if (truth < 0) throw nb::python_error();
  return truth;
}

// A parameter as an error names it: "x", or "items[2].x".
struct Name {
  Name(const char* parameter, ptrdiff_t item = -1) : parameter(parameter), item(item) {}

  nb::str str() const {
    return item < 0 ? nb::str(parameter) : nb::str("items[{}].{}").format(item, parameter);
  }

  const char* parameter;
  ptrdiff_t item;
};

// `also` names what else the caller allows, for the error.
inline int64_t read_integer(Name name, PyObject* value, int64_t low, int64_t high,
                            const char* also = "") {
  if (PyLong_CheckExact(value)) {
    int overflow;
    const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow && low <= number && number <= high) return number;
  }
  return nb::cast<int64_t>(support("integer")(name.str(), nb::handle(value), low, high, also));
}

}  // namespace plait
