// Arguments that are not plain NumPy arrays. PyTorch's tensors are read here, and others in Python.
#include "python/arrays.hpp"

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

nb::object call_on(nb::handle method, PyObject* self) {
  return checked(PyObject_Vectorcall(method.ptr(), &self, 1, nullptr));
}

// What is looked up once for a type of argument.
struct ForeignType {
  explicit ForeignType(nb::handle type) : type(nb::borrow(type)) {
    if (!nb::hasattr(type, "untyped_storage")) return;
    untyped_storage = type.attr("untyped_storage");
    is_neg = type.attr("is_neg"), is_conj = type.attr("is_conj");
    const nb::object storage = nb::module_::import_("torch").attr("UntypedStorage");
    storage_start = storage.attr("data_ptr"), storage_bytes = storage.attr("nbytes");
    // A bare DLTensor does not say whether it may be written. PyTorch's always may.
    const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
    if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return;
    api = static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api->major != 1 || !api->view) api = nullptr;
  }

  bool is_torch() const { return untyped_storage.is_valid(); }

  nb::object type, untyped_storage, is_neg, is_conj, storage_start, storage_bytes;
  const ExchangeApi* api = nullptr;
};

// Shared, as Python may run while it is in use.
std::shared_ptr<const ForeignType> foreign_type(nb::handle type) {
  static auto& recent = *new std::array<std::shared_ptr<const ForeignType>, 4>;
  for (const auto& known : recent) {
    if (known && known->type.is(type)) return known;
  }
  static size_t made = 0;
  const auto found = std::make_shared<const ForeignType>(type);
  std::exchange(recent[made++ % recent.size()], found);
  return found;
}

const DType& dtype_of(const DLTensor& tensor, Name name) {
  static std::array<std::pair<uint32_t, const DType*>, 31> recent{};
  const uint32_t bits = tensor.bits * tensor.lanes, key = bits << 8 | tensor.code;
  auto& entry = recent[key % recent.size()];
  if (entry.first != key || !entry.second) {
    const nb::object descr = support("dtype_from_dlpack")(tensor.code, bits);
    entry = {key, &dtype_of(reinterpret_cast<PyArray_Descr*>(descr.ptr()), name)};
  }
  return *entry.second;
}

// False for a tensor that is anything but plain, about which the general way can say more.
bool view_by_exchange(const ExchangeApi& api, PyObject* value, DLTensor& tensor) {
  if (api.view(value, &tensor) != 0) return PyErr_Clear(), false;
  return tensor.device_type == kCpu && tensor.data && tensor.axes <= NPY_MAXDIMS &&
         tensor.bits % 8 == 0 && (!tensor.axes || tensor.strides);
}

// The array holds the storage, since the tensor may be given another.
Array array_of(const DLTensor& tensor, const DType& dtype, nb::object storage) {
  void* const data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  const Lengths lengths(tensor.lengths, tensor.axes);
  npy_intp strides[NPY_MAXDIMS], packed = 1;
  bool is_contiguous = true;
  for (int axis = tensor.axes; axis--; packed *= lengths[axis]) {
    is_contiguous &= tensor.strides[axis] == packed || lengths[axis] == 1;
    strides[axis] = tensor.strides[axis] * npy_intp(dtype.bytes);
  }
  if (is_contiguous) return {std::move(storage), dtype, data, lengths};
  return {array_over(std::move(storage), dtype, data, lengths, strides), dtype};
}

Array view_in_python(Name name, PyObject* value) {
  nb::object view = support("view")(name.str(), nb::handle(value));
  const DType& dtype = dtype_of(PyArray_DESCR(as_array(view)), name);
  return {std::move(view), dtype};
}

// DLPack exports a tensor's memory, whether or not that holds its values. Null if it does.
const char* find_fault(const ForeignType& type, PyObject* value, const Array& array,
                       nb::handle storage) {
  if (call_on(type.is_neg, value).is(Py_True)) {
    return "it is negated lazily; resolve_neg() gives one that holds its values";
  }
  if (PyDataType_ISCOMPLEX(array.dtype->object) && call_on(type.is_conj, value).is(Py_True)) {
    return "it is conjugated lazily; resolve_conj() gives one that holds its values";
  }
  const auto of_storage = [&](nb::handle method) {
    return PyLong_AsSize_t(call_on(method, storage.ptr()).ptr());
  };
  const bool is_cut =
      array.size && uintptr_t(bounds(array).second) >
                        of_storage(type.storage_start) + of_storage(type.storage_bytes);
  return is_cut ? "its storage has been freed or shrunk" : nullptr;
}

std::optional<Array> read_plain(const ForeignType& type, Name name, PyObject* value) {
  DLTensor tensor;
  if (!type.api || !view_by_exchange(*type.api, value, tensor)) return std::nullopt;
  const nb::object storage = call_on(type.untyped_storage, value);
  Array array = array_of(tensor, dtype_of(tensor, name), storage);
  if (find_fault(type, value, array, storage)) return std::nullopt;
  return array;
}

}  // namespace

std::optional<Array> plain_tensor(PyObject* value) {
  return read_plain(*foreign_type(nb::handle(value).type()), "tensor", value);
}

Array foreign_array(Name name, PyObject* value) {
  const auto type = foreign_type(nb::handle(value).type());
  if (auto plain = read_plain(*type, name, value)) return std::move(*plain);
  Array array = view_in_python(name, value);
  if (!type->is_torch()) return array;
  if (const char* fault = find_fault(*type, value, array, call_on(type->untyped_storage, value))) {
    support("refuse_array")(name.str(), nb::handle(value), fault);
  }
  return array;
}

}  // namespace plait
