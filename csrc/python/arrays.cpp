#include "python/arrays.hpp"

#include <algorithm>
#include <numeric>

namespace plait {
namespace {

// An array as runs of contiguous bytes, whose starts differ by multiples of `step`.
struct Runs {
  explicit Runs(const Array& array) : bytes(array.dtype->bytes) {
    bool is_inner = true;
    for (size_t axis = array.lengths().size(); axis--;) {
      const npy_intp length = array.lengths()[axis], stride = array.stride(axis);
      if (length == 1) continue;
      is_inner &= stride == bytes;
      is_inner ? bytes *= length : step = std::gcd(step, stride);
    }
  }

  npy_intp bytes, step = 0;
};

// Whether each axis, taken in order of stride, steps over all the smaller ones.
bool is_nested(const Array& array) {
  std::array<std::pair<size_t, size_t>, NPY_MAXDIMS> axes;
  const size_t count = array.lengths().size();
  for (size_t axis = 0; axis < count; ++axis) {
    axes[axis] = {std::abs(array.stride(axis)), array.lengths()[axis]};
  }
  std::sort(axes.begin(), axes.begin() + count);
  size_t extent = array.dtype->bytes;
  for (const auto& [stride, length] : std::span(axes).first(count)) {
    if (length > 1 && stride < extent) return false;
    extent += stride * (length - 1);
  }
  return true;
}

}  // namespace

nb::object array_over(nb::object owner, const DType& dtype, void* data, Lengths lengths,
                      const npy_intp* strides) {
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(Py_NewRef(dtype.object)), int(lengths.size()),
      lengths.data(), strides, data, NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object Array::numpy() const {
  return PyArray_CheckExact(owner.ptr()) ? owner : array_over(owner, *dtype, data_, lengths_);
}

void check_writable(Name name, const Array& array, PyObject* value, const char* advice) {
  if (!array.is_writable()) {
    const bool is_export = !PyArray_Check(value) && nb::hasattr(value, "__dlpack__");
    reject("{} is read-only{}; allowed: a writable array{}", name.str(),
           is_export ? " (it is immutable, or exports only a copy of itself)" : "", advice);
  }
  if (array.bytes() && !is_nested(array) &&
      nb::cast<bool>(support("overlaps_itself")(array.numpy()))) {
    reject(
        "{} has shape {} and strides {}, so its elements overlap; "
        "allowed: an array whose elements each have their own memory",
        name.str(), array.shape(), array.numpy().attr("strides"));
  }
}

Array new_array(const DType& dtype, size_t rows, Lengths row) {
  npy_intp lengths[NPY_MAXDIMS + 1];
  lengths[0] = npy_intp(rows);
  std::ranges::copy(row, lengths + 1);
  auto* descr = reinterpret_cast<PyArray_Descr*>(Py_NewRef(dtype.object));
  return {checked(PyArray_NewFromDescr(&PyArray_Type, descr, int(row.size() + 1), lengths, nullptr,
                                       nullptr, 0, nullptr)),
          dtype};
}

std::pair<std::byte*, std::byte*> bounds(const Array& array) {
  std::byte *first = array.data(), *last = first;
  if (!array.is_strided()) return {first, first + array.bytes()};
  for (size_t axis = 0; const npy_intp length : array.lengths()) {
    const npy_intp stride = array.stride(axis++);
    (stride < 0 ? first : last) += stride * (length - 1);
  }
  return {first, last + array.dtype->bytes};
}

bool overlap(const Array& a, const Array& b) {
  const auto [a_start, a_end] = bounds(a);
  const auto [b_start, b_end] = bounds(b);
  if (a_end <= b_start || b_end <= a_start || !a.bytes() || !b.bytes()) return false;
  if (!a.is_strided() && !b.is_strided()) return true;
  // Columns of one matrix interleave, and never meet.
  const Runs of_a(a), of_b(b);
  if (const npy_intp step = std::gcd(of_a.step, of_b.step)) {
    const npy_intp distance = ((b.data() - a.data()) % step + step) % step;
    if (distance >= of_a.bytes && step - distance >= of_b.bytes) return false;
  }
  return nb::cast<bool>(support("overlap")(a.numpy(), b.numpy()));
}

bool is_rows_of(const Array& part, const Array& whole, size_t first, size_t rows) {
  const bool has_rows = !whole.lengths().empty();
  if (part.data() != whole.data() + (has_rows ? ptrdiff_t(first) * whole.stride(0) : 0)) {
    return false;
  }
  if (!part.is_strided() && !whole.is_strided()) return true;
  const auto long_axes = [](const Array& array, npy_intp rows) {
    std::vector<std::pair<npy_intp, npy_intp>> axes;
    for (size_t axis = 0; axis < array.lengths().size(); ++axis) {
      const npy_intp length = axis ? array.lengths()[axis] : rows;
      if (length != 1) axes.emplace_back(length, array.stride(axis));
    }
    return axes;
  };
  return long_axes(part, part.rows()) == long_axes(whole, rows);
}

}  // namespace plait
