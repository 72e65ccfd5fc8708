#include "python/arrays.hpp"

#include <algorithm>
#include <numeric>

namespace plait {
namespace {

// DLPack's exchange API, version 1, as far as it is used here.
struct DLTensor {
  void* data;
  int32_t device_type, device_id, axes;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *lengths, *strides;
  uint64_t byte_offset;
};
struct ExchangeApi {
  uint32_t major, minor;
  void *earlier, *allocate, *export_managed, *import_managed;
  int (*view)(void* object, DLTensor* tensor);
};
constexpr int32_t kCpu = 1;

nb::object call_method(nb::handle object, PyObject* name) {
  return checked(PyObject_CallMethodNoArgs(object.ptr(), name));
}

struct TensorType {
  nb::object type;
  bool is_torch = false;
  const ExchangeApi* api = nullptr;
};

TensorType tensor_type(PyTypeObject* type) {
  static TensorType& recent = *new TensorType;
  const nb::handle object(reinterpret_cast<PyObject*>(type));
  if (recent.type.is(object)) return recent;
  TensorType found{nb::borrow(object), nb::hasattr(object, "untyped_storage")};
  // A bare DLTensor does not say whether it may be written. PyTorch's always may.
  const nb::object capsule = nb::getattr(object, "__dlpack_c_exchange_api__", nb::none());
  if (found.is_torch && PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) {
    const auto* api =
        static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api->major == 1 && api->view) found.api = api;
  }
  return recent = found;
}

PyArray_Descr* descr_of(const DLTensor& tensor) {
  static std::array<std::pair<uint32_t, PyObject*>, 32> recent{};
  const uint32_t bits = tensor.bits * tensor.lanes, key = bits << 8 | tensor.code;
  auto& entry = recent[key % 31];
  if (entry.first != key || !entry.second) {
    entry = {key, support("dtype_from_dlpack")(tensor.code, bits).release().ptr()};
  }
  return reinterpret_cast<PyArray_Descr*>(Py_NewRef(entry.second));
}

// Invalid for a tensor that is anything but plain, about which the general way can say more.
nb::object view_by_exchange(const ExchangeApi& api, PyObject* value) {
  DLTensor tensor;
  if (api.view(value, &tensor) != 0) return PyErr_Clear(), nb::object();
  if (tensor.device_type != kCpu || !tensor.data || tensor.axes > NPY_MAXDIMS || tensor.bits % 8 ||
      (tensor.axes && !tensor.strides)) {
    return {};
  }
  npy_intp lengths[NPY_MAXDIMS], strides[NPY_MAXDIMS];
  for (int axis = 0; axis < tensor.axes; ++axis) {
    lengths[axis] = tensor.lengths[axis];
    strides[axis] = tensor.strides[axis] * (tensor.bits / 8 * tensor.lanes);
  }
  return checked(PyArray_NewFromDescr(&PyArray_Type, descr_of(tensor), tensor.axes, lengths,
                                      strides, static_cast<char*>(tensor.data) + tensor.byte_offset,
                                      NPY_ARRAY_WRITEABLE, nullptr));
}

// DLPack exports a tensor's memory, whether or not that holds its values.
void check_torch_tensor(Name name, nb::handle tensor, nb::handle view) {
  static PyObject *const is_neg = PyUnicode_InternFromString("is_neg"),
                         *const is_conj = PyUnicode_InternFromString("is_conj"),
                         *const untyped_storage = PyUnicode_InternFromString("untyped_storage"),
                         *const data_ptr = PyUnicode_InternFromString("data_ptr"),
                         *const nbytes = PyUnicode_InternFromString("nbytes");
  const auto refuse = [&](const char* cause) {
    support("refuse_array")(name.str(), tensor, cause);
  };
  PyArrayObject* const array = as_array(view);
  if (call_method(tensor, is_neg).is(Py_True)) {
    refuse("it is negated lazily; resolve_neg() gives one that holds its values");
  }
  if (PyArray_ISCOMPLEX(array) && call_method(tensor, is_conj).is(Py_True)) {
    refuse("it is conjugated lazily; resolve_conj() gives one that holds its values");
  }
  Array whole{nb::borrow(view), &dtype_of(PyArray_DESCR(array), name)};
  if (!(whole.size = product(whole.lengths()))) return;
  nb::object storage = call_method(tensor, untyped_storage);
  const auto start = nb::cast<uintptr_t>(call_method(storage, data_ptr));
  if (uintptr_t(bounds(whole).second) > start + nb::cast<size_t>(call_method(storage, nbytes))) {
    refuse("its storage has been freed or shrunk");
  }
  // The storage, since the tensor may be given another.
  if (!PyArray_BASE(array) && PyArray_SetBaseObject(array, storage.release().ptr()) < 0) {
    throw nb::python_error();
  }
}

// An array as runs of contiguous bytes, whose starts differ by multiples of `step`.
struct Runs {
  explicit Runs(const Array& array) : bytes(array.dtype->bytes) {
    bool is_inner = true;
    for (size_t axis = array.lengths().size(); axis--;) {
      const npy_intp length = array.lengths()[axis], stride = PyArray_STRIDE(array.get(), axis);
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
    axes[axis] = {std::abs(PyArray_STRIDE(array.get(), axis)), array.lengths()[axis]};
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

nb::object foreign_array(Name name, PyObject* value) {
  const TensorType type = tensor_type(Py_TYPE(value));
  nb::object view;
  if (type.api) view = view_by_exchange(*type.api, value);
  if (!view.is_valid()) view = support("view")(name.str(), nb::handle(value));
  if (type.is_torch) check_torch_tensor(name, value, view);
  return view;
}

void check_writable(Name name, const Array& array, PyObject* value, const char* advice) {
  if (!array.is_writable()) {
    const bool is_export = !PyArray_Check(value) && nb::hasattr(value, "__dlpack__");
    reject("{} is read-only{}; allowed: a writable array{}", name.str(),
           is_export ? " (it is immutable, or exports only a copy of itself)" : "", advice);
  }
  if (array.bytes() && !is_nested(array) &&
      nb::cast<bool>(support("overlaps_itself")(array.object))) {
    reject(
        "{} has shape {} and strides {}, so its elements overlap; "
        "allowed: an array whose elements each have their own memory",
        name.str(), array.shape(), array.object.attr("strides"));
  }
}

Array new_array(const DType& dtype, size_t rows, Lengths row) {
  npy_intp lengths[NPY_MAXDIMS + 1];
  lengths[0] = npy_intp(rows);
  std::ranges::copy(row, lengths + 1);
  auto* descr = reinterpret_cast<PyArray_Descr*>(Py_NewRef(dtype.object));
  return {checked(PyArray_NewFromDescr(&PyArray_Type, descr, int(row.size() + 1), lengths, nullptr,
                                       nullptr, 0, nullptr)),
          &dtype, rows * product(row)};
}

std::pair<std::byte*, std::byte*> bounds(const Array& array) {
  std::byte *first = array.data(), *last = first;
  if (!array.is_strided()) return {first, first + array.bytes()};
  for (size_t axis = 0; const npy_intp length : array.lengths()) {
    const npy_intp stride = PyArray_STRIDE(array.get(), axis++);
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
  return nb::cast<bool>(support("overlap")(a.object, b.object));
}

bool is_rows_of(const Array& part, const Array& whole, size_t first, size_t rows) {
  const bool has_rows = !whole.lengths().empty();
  if (part.data() !=
      whole.data() + (has_rows ? ptrdiff_t(first) * PyArray_STRIDE(whole.get(), 0) : 0)) {
    return false;
  }
  if (!part.is_strided() && !whole.is_strided()) return true;
  const auto long_axes = [](const Array& array, npy_intp rows) {
    std::vector<std::pair<npy_intp, npy_intp>> axes;
    for (size_t axis = 0; axis < array.lengths().size(); ++axis) {
      const npy_intp length = axis ? array.lengths()[axis] : rows;
      if (length != 1) axes.emplace_back(length, PyArray_STRIDE(array.get(), axis));
    }
    return axes;
  };
  return long_axes(part, part.rows()) == long_axes(whole, rows);
}

}  // namespace plait
