// What the core knows of each dtype. Python says it once; see dtypes.py.
#pragma once

#include "core/collective/call.hpp"
#include "python/support.hpp"

namespace plait {

struct DType : ElementType {
  DType(std::string_view name, size_t item_bytes);

  nb::str name() const { return nb::str(label.data(), strnlen(label.data(), label.size())); }

  std::array<Kernel, kOpNames.size()> kernels{};  // null for an op that it does not have
  bool rounds_off = false;                        // so the order of a reduction shows in its bits
  std::array<char, 16> scalar_name{};             // in the record of a number
  PyObject* object = nullptr;                     // NumPy's dtype, if it has one
};

// Raises for a dtype that cannot be moved. The result lasts as long as the process.
const DType& dtype_of(PyArray_Descr* descr, Name name);

// An index of kOpNames. Raises unless the dtype has this op.
uint8_t read_op(PyObject* op, const DType& dtype);

}  // namespace plait
