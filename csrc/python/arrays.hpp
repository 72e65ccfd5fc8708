// The one place where arguments become arrays: NumPy's own, buffers and DLPack tensors.
#pragma once

#include <optional>

#include "core/memory/strided.hpp"
#include "python/dtypes.hpp"

namespace plait {

using Lengths = std::span<const npy_intp>;

inline size_t product(Lengths lengths) {
  size_t elements = 1;
  for (const npy_intp length : lengths) elements *= length;
  return elements;
}

// An argument's own memory, with a dtype that can be moved.
class Array {
 public:
  Array() = default;
  Array(nb::object numpy, const DType& dtype)
      : owner(std::move(numpy)),
        dtype(&dtype),
        data_(static_cast<std::byte*>(PyArray_DATA(as_array(owner)))),
        lengths_(PyArray_DIMS(as_array(owner)), size_t(PyArray_NDIM(as_array(owner)))),
        strides_(PyArray_STRIDES(as_array(owner))),
        flags_(PyArray_FLAGS(as_array(owner))) {
    size = product(lengths_);
  }
  // A contiguous tensor, for which a NumPy array would take longer to make than a small call does.
  Array(nb::object storage, const DType& dtype, void* data, Lengths lengths)
      : owner(std::move(storage)),
        dtype(&dtype),
        size(product(lengths)),
        data_(static_cast<std::byte*>(data)),
        lengths_(lengths) {}

  std::byte* data() const { return data_; }
  Lengths lengths() const { return lengths_; }
  size_t bytes() const { return size * dtype->bytes; }
  bool is_writable() const { return flags_ & NPY_ARRAY_WRITEABLE; }
  bool is_strided() const { return !(flags_ & NPY_ARRAY_C_CONTIGUOUS) && bytes(); }
  npy_intp stride(size_t axis) const {
    return strides_ ? strides_[axis] : product(lengths_.subspan(axis + 1)) * dtype->bytes;
  }

  // A 0-d array is one row.
  size_t rows() const { return lengths_.empty() ? 1 : lengths_[0]; }
  Lengths row() const { return lengths_.subspan(!lengths_.empty()); }

  // Of one that is strided.
  Strided strided() const {
    return {data_, dtype->bytes, lengths_.size(), lengths_.data(), strides_};
  }

  nb::object numpy() const;
  nb::object shape() const { return numpy().attr("shape"); }

  nb::object owner;  // it keeps the memory alive
  const DType* dtype = nullptr;
  size_t size = 0;

 private:
  std::byte* data_ = nullptr;
  Lengths lengths_;
  const npy_intp* strides_ = nullptr;
  int flags_ = NPY_ARRAY_WRITEABLE | NPY_ARRAY_C_CONTIGUOUS;
};

// In tensors.cpp. The first is empty unless it is a PyTorch tensor whose memory holds its values.
std::optional<Array> plain_tensor(PyObject* value);
Array foreign_array(Name name, PyObject* value);

void check_writable(Name name, const Array& array, PyObject* value, const char* advice);

// It never copies.
inline Array readable(Name name, PyObject* value) {
  if (!PyArray_CheckExact(value)) return foreign_array(name, value);
  return {nb::borrow(value), dtype_of(PyArray_DESCR(as_array(value)), name)};
}

inline Array writable(Name name, PyObject* value, const char* advice = "") {
  Array array = readable(name, value);
  if (!array.is_writable() || array.is_strided()) check_writable(name, array, value, advice);
  return array;
}

// A writable NumPy array over memory that `owner` keeps alive. Without strides it is contiguous.
nb::object array_over(nb::object owner, const DType& dtype, void* data, Lengths lengths,
                      const npy_intp* strides = nullptr);

// With `rows` of the shape `row`.
Array new_array(const DType& dtype, size_t rows, Lengths row);

// The first address of an array's memory, and the one after its last.
std::pair<std::byte*, std::byte*> bounds(const Array& array);
bool overlap(const Array& a, const Array& b);

// Whether `part` is these rows of `whole`, in the same order. Both have elements.
bool is_rows_of(const Array& part, const Array& whole, size_t first, size_t rows);

}  // namespace plait
