// The handles of the two-phase convention, in host memory.
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "plait_aclnn.h"

namespace {

// Not std::vector, which has no array of bool.
template <typename T>
struct Array {
  Array(const T* values, uint64_t count) : size(count), data(new T[count]()) {
    if (values && count) std::memcpy(data, values, count * sizeof(T));
  }
  Array(const Array&) = delete;
  ~Array() { delete[] data; }

  uint64_t size;
  T* data;
};

template <typename Handle, typename T>
Handle* create(const T* values, uint64_t size) {
  return values || !size ? new Handle{{values, size}} : nullptr;
}

template <typename Handle>
aclnnStatus destroy(const Handle* handle) {
  delete handle;
  return ACLNN_SUCCESS;
}

template <typename List>
aclnnStatus destroy_with_items(const List* list) {
  for (uint64_t i = 0; list && i < list->size; ++i) destroy(list->data[i]);
  return destroy(list);
}

thread_local char error_text[1024];
thread_local bool has_error = false;

}  // namespace

struct aclTensor {
  Array<int64_t> shape, strides, storage_shape;
  int64_t offset;
  aclDataType dtype;
  aclFormat format;
  void* storage;
};
struct aclScalar {
  alignas(16) char value[16];
  aclDataType dtype;
};
struct aclIntArray : Array<int64_t> {};
struct aclFloatArray : Array<float> {};
struct aclBoolArray : Array<bool> {};
struct aclTensorList : Array<const aclTensor*> {};
struct aclScalarList : Array<const aclScalar*> {};
struct aclOpExecutor : Array<char> {};

aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType dtype,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storage_shape, uint64_t storage_rank, void* storage) {
  if ((rank && !shape) || (storage_rank && !storage_shape)) return nullptr;
  auto* tensor =
      new aclTensor{{shape, rank}, {strides, rank}, {storage_shape, storage_rank}, offset, dtype,
                    format,        storage};
  if (!strides) {
    int64_t step = 1;
    for (uint64_t axis = rank; axis-- > 0; step *= shape[axis]) tensor->strides.data[axis] = step;
  }
  return tensor;
}

aclScalar* aclCreateScalar(void* value, aclDataType dtype) {
  if (!value || !plaitDataTypeSize(dtype)) return nullptr;
  auto* scalar = new aclScalar{{}, dtype};
  std::memcpy(scalar->value, value, plaitDataTypeSize(dtype));
  return scalar;
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t size) {
  return create<aclIntArray>(values, size);
}
aclFloatArray* aclCreateFloatArray(const float* values, uint64_t size) {
  return create<aclFloatArray>(values, size);
}
aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t size) {
  return create<aclBoolArray>(values, size);
}
aclTensorList* aclCreateTensorList(const aclTensor* const* items, uint64_t size) {
  return create<aclTensorList>(items, size);
}
aclScalarList* aclCreateScalarList(const aclScalar* const* items, uint64_t size) {
  return create<aclScalarList>(items, size);
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return destroy(tensor); }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return destroy(scalar); }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return destroy(array); }
aclnnStatus aclDestroyFloatArray(const aclFloatArray* array) { return destroy(array); }
aclnnStatus aclDestroyBoolArray(const aclBoolArray* array) { return destroy(array); }
aclnnStatus aclDestroyTensorList(const aclTensorList* list) { return destroy_with_items(list); }
aclnnStatus aclDestroyScalarList(const aclScalarList* list) { return destroy_with_items(list); }

uint64_t plaitTensorRank(const aclTensor* tensor) { return tensor->shape.size; }
const int64_t* plaitTensorShape(const aclTensor* tensor) { return tensor->shape.data; }
const int64_t* plaitTensorStrides(const aclTensor* tensor) { return tensor->strides.data; }
int64_t plaitTensorOffset(const aclTensor* tensor) { return tensor->offset; }
aclDataType plaitTensorDataType(const aclTensor* tensor) { return tensor->dtype; }
aclFormat plaitTensorFormat(const aclTensor* tensor) { return tensor->format; }
uint64_t plaitTensorStorageRank(const aclTensor* tensor) { return tensor->storage_shape.size; }
const int64_t* plaitTensorStorageShape(const aclTensor* tensor) {
  return tensor->storage_shape.data;
}

int64_t plaitTensorCount(const aclTensor* tensor) {
  int64_t count = 1;
  for (uint64_t axis = 0; axis < tensor->shape.size; ++axis) count *= tensor->shape.data[axis];
  return count;
}

void* plaitTensorData(const aclTensor* tensor) { return plaitTensorElement(tensor, 0); }

void* plaitTensorElement(const aclTensor* tensor, int64_t index) {
  int64_t place = tensor->offset;
  for (uint64_t axis = tensor->shape.size; axis-- > 1;) {
    if (const int64_t extent = tensor->shape.data[axis]) {
      place += index % extent * tensor->strides.data[axis];
      index /= extent;
    }
  }
  // The first axis does not wrap round, so that an index past the end hits the guard bytes.
  place += index * (tensor->shape.size ? tensor->strides.data[0] : 1);
  return static_cast<char*>(tensor->storage) + place * int64_t(plaitDataTypeSize(tensor->dtype));
}

aclDataType plaitScalarDataType(const aclScalar* scalar) { return scalar->dtype; }
const void* plaitScalarData(const aclScalar* scalar) { return scalar->value; }

uint64_t plaitIntArraySize(const aclIntArray* array) { return array->size; }
const int64_t* plaitIntArrayData(const aclIntArray* array) { return array->data; }
uint64_t plaitFloatArraySize(const aclFloatArray* array) { return array->size; }
const float* plaitFloatArrayData(const aclFloatArray* array) { return array->data; }
uint64_t plaitBoolArraySize(const aclBoolArray* array) { return array->size; }
const bool* plaitBoolArrayData(const aclBoolArray* array) { return array->data; }
uint64_t plaitTensorListSize(const aclTensorList* list) { return list->size; }
const aclTensor* plaitTensorListItem(const aclTensorList* list, uint64_t index) {
  return index < list->size ? list->data[index] : nullptr;
}
uint64_t plaitScalarListSize(const aclScalarList* list) { return list->size; }
const aclScalar* plaitScalarListItem(const aclScalarList* list, uint64_t index) {
  return index < list->size ? list->data[index] : nullptr;
}

aclOpExecutor* plaitCreateExecutor(const void* state, size_t size) {
  return create<aclOpExecutor>(static_cast<const char*>(state), size);
}
void* plaitExecutorState(aclOpExecutor* executor) { return executor->data; }
void plaitDestroyExecutor(aclOpExecutor* executor) { destroy(executor); }

aclnnStatus plaitFail(aclnnStatus status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  std::vsnprintf(error_text, sizeof error_text, format, values);
  va_end(values);
  has_error = true;
  return status;
}

const char* aclGetRecentErrMsg() {
  const char* text = has_error ? error_text : nullptr;
  has_error = false;
  return text;
}
