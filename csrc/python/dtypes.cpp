#include "python/dtypes.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <algorithm>

namespace plait {
namespace {

[[gnu::noinline]] const DType& describe(nb::handle descr, Name name) {
  static const nb::handle known = nb::dict().release();  // equal dtypes may be different objects
  if (PyObject* found = PyDict_GetItem(known.ptr(), descr.ptr())) {
    return *static_cast<DType*>(PyLong_AsVoidPtr(found));
  }
  const nb::object facts = support("describe_dtype")(name.str(), descr);
  auto dtype = std::make_unique<DType>(nb::cast<std::string>(facts.attr("label")),
                                       nb::cast<size_t>(descr.attr("itemsize")));
  dtype->rounds_off = nb::cast<bool>(facts.attr("rounds_off"));
  dtype->is_float16 = dtype->name().equal(nb::str("float16"));
  nb::cast<std::string>(facts.attr("scalar_name")).copy(dtype->scalar_name.data(), 16);
  for (size_t op = 1; op < kOpNames.size(); ++op) {
    using KernelName = std::optional<std::pair<std::string, std::string>>;
    if (const auto kernel = nb::cast<KernelName>(facts.attr("kernels").attr("get")(kOpNames[op]))) {
      dtype->kernels[op] = find_kernel(kernel->first, kernel->second);
    }
  }
  dtype->object = descr.inc_ref().ptr();
  known[descr] = checked(PyLong_FromVoidPtr(dtype.get()));
  return *dtype.release();
}

}  // namespace

DType::DType(std::string_view name, size_t item_bytes) {
  name.copy(label.data(), label.size());
  bytes = item_bytes;
  signature = 0xcbf29ce484222325;
  for (const char letter : name) signature = (signature ^ uint8_t(letter)) * 0x100000001b3;
}

const DType& dtype_of(PyArray_Descr* descr, Name name) {
  static std::array<std::pair<PyArray_Descr*, const DType*>, 64> recent{};
  auto& entry = recent[uintptr_t(descr) * 0x9e3779b97f4a7c15 >> 58];
  if (entry.first == descr) return *entry.second;
  const DType& dtype = describe(reinterpret_cast<PyObject*>(descr), name);
  Py_INCREF(descr);
  Py_XDECREF(std::exchange(entry, {descr, &dtype}).first);
  return dtype;
}

uint8_t read_op(PyObject* op, const DType& dtype) {
  static const auto names = [] {
    std::array<PyObject*, kOpNames.size()> interned;
    std::ranges::transform(kOpNames, interned.begin(), PyUnicode_InternFromString);
    return interned;
  }();
  auto found = std::find(names.begin() + 1, names.end(), op);
  if (found == names.end() && PyUnicode_Check(op)) {
    found = std::ranges::find_if(names, [&](PyObject* it) { return !PyUnicode_Compare(it, op); });
  }
  if (found != names.end() && dtype.kernels[found - names.begin()]) return found - names.begin();
  const nb::object label = dtype.object ? nb::borrow(dtype.object) : nb::object(nb::str("int64"));
  support("refuse_op")(label, nb::handle(op));
  throw std::logic_error("an op was neither found nor refused");
}

}  // namespace plait
