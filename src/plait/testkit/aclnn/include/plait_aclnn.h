// The two-phase operator convention on a CPU, for C and C++. Link with libplait_aclnn.
// Names that start with acl belong to the convention; those that start with plait are this host's.
#ifndef PLAIT_ACLNN_H_
#define PLAIT_ACLNN_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ACLNN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t aclnnStatus;
typedef void* aclrtStream;  // null on a CPU
typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclFloatArray aclFloatArray;
typedef struct aclBoolArray aclBoolArray;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalarList aclScalarList;
typedef struct aclOpExecutor aclOpExecutor;

#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 161001
#define ACLNN_ERR_PARAM_INVALID 161002
#define ACLNN_ERR_RUNTIME_ERROR 361001
#define ACLNN_ERR_INNER 561000

typedef enum {
  ACL_DT_UNDEFINED = -1,
  ACL_FLOAT = 0,
  ACL_FLOAT16 = 1,
  ACL_INT8 = 2,
  ACL_INT32 = 3,
  ACL_UINT8 = 4,
  ACL_INT16 = 6,
  ACL_UINT16 = 7,
  ACL_UINT32 = 8,
  ACL_INT64 = 9,
  ACL_UINT64 = 10,
  ACL_DOUBLE = 11,
  ACL_BOOL = 12,
  ACL_STRING = 13,
  ACL_COMPLEX64 = 16,
  ACL_COMPLEX128 = 17,
  ACL_BF16 = 27,
  ACL_INT4 = 29,
  ACL_UINT1 = 30,
  ACL_COMPLEX32 = 33,
  ACL_HIFLOAT8 = 34,
  ACL_FLOAT8_E5M2 = 35,
  ACL_FLOAT8_E4M3FN = 36,
  ACL_FLOAT8_E8M0 = 37,
  ACL_FLOAT6_E3M2 = 38,
  ACL_FLOAT6_E2M3 = 39,
  ACL_FLOAT4_E2M1 = 40,
  ACL_FLOAT4_E1M2 = 41,
} aclDataType;

typedef enum {
  ACL_FORMAT_UNDEFINED = -1,
  ACL_FORMAT_NCHW = 0,
  ACL_FORMAT_NHWC = 1,
  ACL_FORMAT_ND = 2,
  ACL_FORMAT_NC1HWC0 = 3,
  ACL_FORMAT_FRACTAL_Z = 4,
  ACL_FORMAT_NC1HWC0_C04 = 12,
  ACL_FORMAT_HWCN = 16,
  ACL_FORMAT_NDHWC = 27,
  ACL_FORMAT_FRACTAL_NZ = 29,
  ACL_FORMAT_NCDHW = 30,
  ACL_FORMAT_NDC1HWC0 = 32,
  ACL_FORMAT_NC = 35,
  ACL_FORMAT_NCL = 47,
} aclFormat;

typedef enum {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE,
} aclrtMemcpyKind;

typedef enum {
  ACL_MEM_MALLOC_HUGE_FIRST,
  ACL_MEM_MALLOC_HUGE_ONLY,
  ACL_MEM_MALLOC_NORMAL_ONLY,
} aclrtMemMallocPolicy;

// The runtime's memory functions, on the heap.
ACLNN_API aclnnStatus aclrtMalloc(void** address, size_t size, aclrtMemMallocPolicy policy);
ACLNN_API aclnnStatus aclrtFree(void* address);
ACLNN_API aclnnStatus aclrtMemcpy(void* target, size_t room, const void* source, size_t size,
                                  aclrtMemcpyKind kind);
ACLNN_API aclnnStatus aclrtMemset(void* target, size_t room, int32_t byte, size_t size);
ACLNN_API aclnnStatus aclrtSynchronizeStream(aclrtStream stream);

// For callers. Strides and the offset count elements; null strides mean contiguous.
// A handle copies all that it is given but a tensor's data. A list owns its items.
ACLNN_API aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType dtype,
                                     const int64_t* strides, int64_t offset, aclFormat format,
                                     const int64_t* storage_shape, uint64_t storage_rank,
                                     void* storage);
ACLNN_API aclScalar* aclCreateScalar(void* value, aclDataType dtype);
ACLNN_API aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t size);
ACLNN_API aclFloatArray* aclCreateFloatArray(const float* values, uint64_t size);
ACLNN_API aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t size);
ACLNN_API aclTensorList* aclCreateTensorList(const aclTensor* const* items, uint64_t size);
ACLNN_API aclScalarList* aclCreateScalarList(const aclScalar* const* items, uint64_t size);
ACLNN_API aclnnStatus aclDestroyTensor(const aclTensor* tensor);
ACLNN_API aclnnStatus aclDestroyScalar(const aclScalar* scalar);
ACLNN_API aclnnStatus aclDestroyIntArray(const aclIntArray* array);
ACLNN_API aclnnStatus aclDestroyFloatArray(const aclFloatArray* array);
ACLNN_API aclnnStatus aclDestroyBoolArray(const aclBoolArray* array);
ACLNN_API aclnnStatus aclDestroyTensorList(const aclTensorList* list);
ACLNN_API aclnnStatus aclDestroyScalarList(const aclScalarList* list);
// This thread's last error, once; null if there is none.
ACLNN_API const char* aclGetRecentErrMsg(void);

// For operators. No handle may be null.
ACLNN_API uint64_t plaitTensorRank(const aclTensor* tensor);
ACLNN_API const int64_t* plaitTensorShape(const aclTensor* tensor);
ACLNN_API const int64_t* plaitTensorStrides(const aclTensor* tensor);
ACLNN_API int64_t plaitTensorOffset(const aclTensor* tensor);
ACLNN_API int64_t plaitTensorCount(const aclTensor* tensor);
ACLNN_API aclDataType plaitTensorDataType(const aclTensor* tensor);
ACLNN_API aclFormat plaitTensorFormat(const aclTensor* tensor);
ACLNN_API uint64_t plaitTensorStorageRank(const aclTensor* tensor);
ACLNN_API const int64_t* plaitTensorStorageShape(const aclTensor* tensor);
// The address of the first element: the offset is already applied.
ACLNN_API void* plaitTensorData(const aclTensor* tensor);
// The address of an element, counted in row-major order whatever the strides. Not bounds-checked.
ACLNN_API void* plaitTensorElement(const aclTensor* tensor, int64_t index);
// That element as a double, for bool, integers of 8 to 64 bits, and floats of 16 to 64 bits.
// Other dtypes read as NaN and are not written.
ACLNN_API double plaitTensorGet(const aclTensor* tensor, int64_t index);
ACLNN_API void plaitTensorSet(const aclTensor* tensor, int64_t index, double value);
// 0 for a dtype that does not fill whole bytes.
ACLNN_API size_t plaitDataTypeSize(aclDataType dtype);

ACLNN_API aclDataType plaitScalarDataType(const aclScalar* scalar);
ACLNN_API const void* plaitScalarData(const aclScalar* scalar);
ACLNN_API double plaitScalarGet(const aclScalar* scalar);

ACLNN_API uint64_t plaitIntArraySize(const aclIntArray* array);
ACLNN_API const int64_t* plaitIntArrayData(const aclIntArray* array);
ACLNN_API uint64_t plaitFloatArraySize(const aclFloatArray* array);
ACLNN_API const float* plaitFloatArrayData(const aclFloatArray* array);
ACLNN_API uint64_t plaitBoolArraySize(const aclBoolArray* array);
ACLNN_API const bool* plaitBoolArrayData(const aclBoolArray* array);
ACLNN_API uint64_t plaitTensorListSize(const aclTensorList* list);
ACLNN_API const aclTensor* plaitTensorListItem(const aclTensorList* list, uint64_t index);
ACLNN_API uint64_t plaitScalarListSize(const aclScalarList* list);
ACLNN_API const aclScalar* plaitScalarListItem(const aclScalarList* list, uint64_t index);

// An executor carries a copy of `size` bytes from the first phase to the second, which destroys it.
ACLNN_API aclOpExecutor* plaitCreateExecutor(const void* state, size_t size);
ACLNN_API void* plaitExecutorState(aclOpExecutor* executor);
ACLNN_API void plaitDestroyExecutor(aclOpExecutor* executor);

// Sets the text of aclGetRecentErrMsg, and returns `status`.
ACLNN_API aclnnStatus plaitFail(aclnnStatus status, const char* format, ...)
    __attribute__((format(printf, 2, 3)));

#ifdef __cplusplus
}
#endif

#endif  // PLAIT_ACLNN_H_
