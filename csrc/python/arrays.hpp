// The one place where arguments become arrays: NumPy's own, buffers and DLPack tensors.
#pragma once

#include "core/memory/strided.hpp"
#include "python/dtypes.hpp"

namespace plait {

using Lengths = std::span<const npy_intp>;

// A NumPy array over the argument's own memory, of a dtype that can be moved.
struct Array {
  explicit operator bool() const { return object.is_valid(); }

  PyArrayObject* get() const { return as_array(object); }
  std::byte* data() const { return static_cast<std::byte*>(PyArray_DATA(get())); }
  Lengths lengths() const { return {PyArray_DIMS(get()), size_t(PyArray_NDIM(get()))}; }
  size_t bytes() const { return size * dtype->bytes; }
  bool is_writable() const { return PyArray_ISWRITEABLE(get()); }
  bool is_strided() const { return !PyArray_IS_C_CONTIGUOUS(get()) && bytes(); }
  nb::object shape() const { return object.attr("shape"); }

  // A 0-d array is one row.
  size_t rows() const { return lengths().empty() ? 1 : lengths()[0]; }
  Lengths row() const { return lengths().subspan(!lengths().empty()); }

  Strided strided() const {
    return {data(), dtype->bytes, lengths().size(), lengths().data(), PyArray_STRIDES(get())};
  }

  nb::object object;
  const DType* dtype = nullptr;
  size_t size = 0;
};

inline size_t product(Lengths lengths) {
  size_t elements = 1;
  for (const npy_intp length : lengths) elements *= length;
  return elements;
}

nb::object foreign_array(Name name, PyObject* value);
void check_writable(Name name, const Array& array, PyObject* value, const char* advice);

// It never copies.
inline Array readable(Name name, PyObject* value) {
  Array array{PyArray_CheckExact(value) ? nb::borrow(value) : foreign_array(name, value)};
  array.dtype = &dtype_of(PyArray_DESCR(array.get()), name);
  array.size = product(array.lengths());
  return array;
}

inline Array writable(Name name, PyObject* value, const char* advice = "") {
  Array array = readable(name, value);
  if (!PyArray_CHKFLAGS(array.get(), NPY_ARRAY_WRITEABLE | NPY_ARRAY_C_CONTIGUOUS)) {
    check_writable(name, array, value, advice);
  }
  return array;
}

// With `rows` of the shape `row`.
Array new_array(const DType& dtype, size_t rows, Lengths row);

// The first address of an array's memory, and the one after its last.
std::pair<std::byte*, std::byte*> bounds(const Array& array);
bool overlap(const Array& a, const Array& b);

// Whether `part` is these rows of `whole`, in the same order. Both have elements.
bool is_rows_of(const Array& part, const Array& whole, size_t first, size_t rows);

}  // namespace plait
