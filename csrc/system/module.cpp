// What Python's `os` has only if the machine that built it did, which conda's do not.
// It is apart from `_core` so that a launcher need not load NumPy.
#include <nanobind/nanobind.h>

#include "system/calls.hpp"
#include "system/lifeline.hpp"

namespace nb = nanobind;

namespace {

int checked(int result) {
  if (result >= 0) return result;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

}  // namespace

NB_MODULE(_system, module) {
  nb::set_leak_warnings(false);  // daemon threads may hold objects to the end
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const std::system_error& system) {
      PyErr_SetObject(PyExc_OSError, nb::make_tuple(system.code().value(), system.what()).ptr());
    }
  });
  module.def("memfd_create", [](const char* name) { return checked(plait::create_memfd(name)); });
  module.def("pidfd_open", [](int pid) { return checked(plait::open_pidfd(pid)); });
  nb::class_<plait::Lifeline>(module, "Lifeline")
      .def(nb::init<>())
      .def("fileno", &plait::Lifeline::reader)
      .def("close", &plait::Lifeline::close);
}
