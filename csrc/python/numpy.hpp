// NumPy's C API, which alone reads every dtype, and the module's other shared declarations.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL plait_numpy_api
#ifndef PLAIT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <cstddef>
#include <memory>
#include <span>

namespace plait {

namespace nb = nanobind;

inline PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

inline std::span<std::byte> bytes_of_contiguous(PyArrayObject* array) {
  size_t bytes = PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) bytes *= PyArray_DIM(array, axis);
  return {static_cast<std::byte*>(PyArray_DATA(array)), bytes};
}

// The memory of a C-contiguous array, or none for None.
inline std::span<std::byte> bytes_of(nb::handle object) {
  if (object.is_none()) return {};
  if (!PyArray_Check(object.ptr()) || !PyArray_IS_C_CONTIGUOUS(as_array(object))) {
    throw nb::type_error("expected a C-contiguous NumPy array");
  }
  return bytes_of_contiguous(as_array(object));
}

nb::object array_over_shared(std::shared_ptr<std::byte[]> memory, size_t bytes);

void bind_memory(nb::module_& module);
void bind_mpi(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_network(nb::module_& module);
void bind_fast_call(nb::module_& module);
void bind_torch_calls(nb::module_& module);
void bind_work(nb::module_& module);

}  // namespace plait
