// Memory that becomes a NumPy array: blocks of the shared heap, and DLPack tensors.
#include <nanobind/ndarray.h>
#include <nanobind/stl/shared_ptr.h>

#include "core/engine/process.hpp"
#include "core/memory/forks.hpp"
#include "python/arrays.hpp"
#include "python/gil.hpp"
#include "python/numpy.hpp"

namespace plait {
namespace {

template <class Owner>
nb::object array_over(std::unique_ptr<Owner> owner, void* data, PyArray_Descr* dtype,
                      std::span<const npy_intp> shape, const npy_intp* strides, bool writable) {
  const nb::capsule base(owner.release(), [](void* p) noexcept { delete static_cast<Owner*>(p); });
  PyObject* array =
      PyArray_NewFromDescr(&PyArray_Type, dtype, int(shape.size()), shape.data(), strides, data,
                           writable ? NPY_ARRAY_WRITEABLE : 0, nullptr);
  if (!array) throw nb::python_error();
  nb::object result = nb::steal(array);
  if (PyArray_SetBaseObject(as_array(result), base.inc_ref().ptr()) < 0) throw nb::python_error();
  return result;
}

nb::object allocate(Process& process, size_t bytes) {
  const std::shared_ptr block = process.heap().allocate(bytes);
  void* data = block->data();
  const npy_intp shape[] = {npy_intp(bytes)};
  return array_over(std::make_unique<ForkGuard>(block), data, PyArray_DescrFromType(NPY_UINT8),
                    shape, nullptr, true);
}

// NumPy's own importer refuses the types that NumPy does not define, such as bfloat16.
template <class Tensor>
nb::object import_dlpack(Tensor tensor, nb::callable dtype_for) {
  const auto type = tensor.dtype();
  nb::object dtype = dtype_for(type.code, type.bits * type.lanes);
  if (!PyArray_DescrCheck(dtype.ptr())) throw nb::type_error("expected a dtype");
  std::vector<npy_intp> shape, strides;
  for (size_t axis = 0; axis < tensor.ndim(); ++axis) {
    shape.push_back(tensor.shape(axis));
    strides.push_back(tensor.stride(axis) * npy_intp(tensor.itemsize()));
  }
  void* data = const_cast<void*>(tensor.data());
  // NumPy would take a null pointer as a request to allocate.
  if (!data && std::ranges::count(shape, 0) == 0)
    throw nb::buffer_error("it has no memory, as its storage has been freed or shrunk");
  return array_over(std::make_unique<Tensor>(std::move(tensor)), data,
                    reinterpret_cast<PyArray_Descr*>(dtype.release().ptr()), shape, strides.data(),
                    !Tensor::ReadOnly);
}

// Only the capsules of DLPack 1.0 and later say so.
bool is_dlpack_copy(nb::handle capsule) {
  struct Head {
    uint32_t version[2];
    void *manager, *deleter;
    uint64_t flags;
  };
  constexpr uint64_t kIsCopied = 2;
  constexpr const char* kName = "dltensor_versioned";
  return PyCapsule_IsValid(capsule.ptr(), kName) &&
         static_cast<Head*>(PyCapsule_GetPointer(capsule.ptr(), kName))->flags & kIsCopied;
}

}  // namespace

nb::object array_over_shared(std::shared_ptr<std::byte[]> memory, size_t bytes) {
  void* data = memory.get();
  const npy_intp shape[] = {npy_intp(bytes)};
  return array_over(std::make_unique<decltype(memory)>(std::move(memory)), data,
                    PyArray_DescrFromType(NPY_UINT8), shape, nullptr, true);
}

void bind_memory(nb::module_& module) {
  nb::class_<Process>(module, "Process", nb::is_weak_referenceable())
      .def(nb::init<>())
      .def_prop_ro("heap_fd", [](Process& process) { return process.heap().fd(); })
      .def("allocate", allocate)
      .def("drive", &Process::drive, nb::call_guard<WithoutGil>())
      .def("interrupt", &Process::interrupt)
      .def("lend", [](Process& process, size_t bytes,
                      size_t users) { return process.heap().lend(bytes, users); })
      .def("start_service",
           [](Process& process, double seconds) {
             process.service().start(std::chrono::milliseconds(int64_t(seconds * 1000)));
           })
      .def("report_blocked",
           [](Process& process, bool is_main_thread, double seconds) {
             process.service().report_blocked(is_main_thread, uint64_t(seconds * 1000));
           })
      .def("disown", &Process::disown);

  module.def("import_dlpack", import_dlpack<nb::ndarray<nb::device::cpu>>);
  module.def("import_dlpack", import_dlpack<nb::ndarray<nb::device::cpu, nb::ro>>);
  module.def("is_dlpack_copy", is_dlpack_copy);
  module.def(
      "as_array", [](nb::handle x) { return readable("x", x.ptr()).numpy(); }, nb::arg().none());
}

}  // namespace plait
