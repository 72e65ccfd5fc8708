#define PLAIT_IMPORTS_NUMPY
#include <system_error>

#include "python/numpy.hpp"

namespace nb = nanobind;

NB_MODULE(_core, module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::set_leak_warnings(false);  // daemon threads may hold objects to the end
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const std::system_error& system) {
      PyErr_SetObject(PyExc_OSError, nb::make_tuple(system.code().value(), system.what()).ptr());
    }
  });
  plait::bind_memory(module);
  plait::bind_programs(module);
  plait::bind_network(module);
  plait::bind_engine(module);
  plait::bind_work(module);
  plait::bind_fast_call(module);
  plait::bind_torch_calls(module);
  plait::bind_mpi(module);
}
