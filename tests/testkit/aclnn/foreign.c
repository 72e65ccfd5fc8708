// Another implementation of the convention. Macros pick the parts that a library gets:
// HANDLES, RUNTIME and OPERATOR. With DEVICE, the host cannot use an address of the runtime's,
// and the operator's work is done only when the stream is waited for.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  float* data;
  int64_t count;
} Tensor;

typedef struct {
  const Tensor *x, *out;
} Stream;

static inline void* translated(const void* address) {
#ifdef DEVICE
  return (void*)((uintptr_t)address ^ (uintptr_t)1 << 54);
#else
  return (void*)address;
#endif
}

// It writes one element too many if there are five.
static inline void negate(const Stream* work) {
  float *x = translated(work->x->data), *out = translated(work->out->data);
  for (int64_t i = 0; i < work->x->count + (work->x->count == 5); ++i) out[i] = -x[i];
}

#ifdef HANDLES
int live_handles;

Tensor* aclCreateTensor(const int64_t* shape, uint64_t rank, int dtype, const int64_t* strides,
                        int64_t offset, int format, const int64_t* storage, uint64_t n,
                        void* data) {
  Tensor* tensor = malloc(sizeof *tensor);
  *tensor = (Tensor){data, 1};
  while (rank--) tensor->count *= shape[rank];
  ++live_handles;
  return tensor;
}

int aclDestroyTensor(Tensor* tensor) {
  free(tensor);
  --live_handles;
  return 0;
}
#endif

#ifdef RUNTIME
int live_blocks;

int aclInit(const char* configuration) { return 0; }
int aclrtSetDevice(int32_t device) { return device < 2 ? 0 : 107001; }

int aclrtCreateStream(Stream** stream) {
  *stream = calloc(1, sizeof **stream);
  return 0;
}

int aclrtSynchronizeStream(Stream* stream) {
  if (stream->x) negate(stream);
  stream->x = NULL;
  return 0;
}

int aclrtMalloc(void** address, size_t size, int policy) {
  *address = translated(malloc(size));
  ++live_blocks;
  return 0;
}

int aclrtFree(void* address) {
  free(translated(address));
  --live_blocks;
  return 0;
}

int aclrtMemcpy(void* target, size_t room, const void* source, size_t size, int kind) {
  memcpy(kind == 1 ? translated(target) : target, kind == 2 ? translated(source) : source, size);
  return 0;
}
#endif

#ifdef OPERATOR
static Stream planned;

int aclnnNegGetWorkspaceSize(const Tensor* x, Tensor* out, uint64_t* size, Stream** executor) {
  planned = (Stream){x, out};
  *size = 1000;
  *executor = &planned;
  return 0;
}

int aclnnNeg(void* workspace, uint64_t size, Stream* executor, Stream* stream) {
  memset(translated(workspace), 0, size);
#ifdef DEVICE
  *stream = *executor;
#else
  negate(executor);
#endif
  return 0;
}
#endif
