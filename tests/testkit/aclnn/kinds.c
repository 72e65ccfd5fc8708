// Operators that take every kind of argument, and one that misbehaves to order.
#include <string.h>

#include "plait_aclnn.h"

// These do all their work in the first phase.
#define FIRST_PHASE_ONLY(name)                                                        \
  aclnnStatus name(void* workspace, uint64_t size, aclOpExecutor* e, aclrtStream s) { \
    return ACLNN_SUCCESS;                                                             \
  }

// Writes down what it was given.
aclnnStatus aclnnEchoGetWorkspaceSize(const aclTensor* x, const aclTensor* absent,
                                      const aclTensorList* tensors, const aclScalar* scalar,
                                      const aclScalarList* scalars, const aclIntArray* ints,
                                      const aclFloatArray* floats, const aclBoolArray* bools,
                                      int8_t small, int64_t large, float single, double twice,
                                      bool flag, const char* text, aclDataType dtype,
                                      aclTensor* out, uint64_t* size, aclOpExecutor** executor) {
  const double seen[] = {
      plaitTensorStrides(x)[0],
      plaitTensorStorageShape(x)[0],
      plaitTensorFormat(x),
      plaitTensorDataType(x),
      absent == NULL,
      plaitTensorGet(plaitTensorListItem(tensors, plaitTensorListSize(tensors) - 1), 0),
      plaitScalarGet(scalar),
      plaitScalarDataType(scalar),
      plaitScalarGet(plaitScalarListItem(scalars, plaitScalarListSize(scalars) - 1)),
      ints ? plaitIntArrayData(ints)[plaitIntArraySize(ints) - 1] : -1,
      plaitFloatArrayData(floats)[plaitFloatArraySize(floats) - 1],
      plaitBoolArrayData(bools)[plaitBoolArraySize(bools) - 1],
      small,
      large,
      single,
      twice,
      flag,
      strlen(text),
      dtype};
  memcpy(plaitTensorData(out), seen, sizeof seen);
  return ACLNN_SUCCESS;
}
FIRST_PHASE_ONLY(aclnnEcho)

aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* x, aclTensor* out, uint64_t* size,
                                      aclOpExecutor** executor) {
  for (int64_t i = 0; i < plaitTensorCount(x); ++i) plaitTensorSet(out, i, plaitTensorGet(x, i));
  return ACLNN_SUCCESS;
}
FIRST_PHASE_ONLY(aclnnCast)

aclnnStatus aclnnInplaceNegGetWorkspaceSize(aclTensor* x, uint64_t* size,
                                            aclOpExecutor** executor) {
  for (int64_t i = 0; i < plaitTensorCount(x); ++i) plaitTensorSet(x, i, -plaitTensorGet(x, i));
  return ACLNN_SUCCESS;
}
FIRST_PHASE_ONLY(aclnnInplaceNeg)

aclnnStatus aclnnCopyAllGetWorkspaceSize(const aclTensorList* xs, aclTensorList* outs,
                                         uint64_t* size, aclOpExecutor** executor) {
  for (uint64_t i = 0; i < plaitTensorListSize(xs); ++i) {
    aclnnCastGetWorkspaceSize(plaitTensorListItem(xs, i), (aclTensor*)plaitTensorListItem(outs, i),
                              size, executor);
  }
  return ACLNN_SUCCESS;
}
FIRST_PHASE_ONLY(aclnnCopyAll)

// Copies x to out, byte for byte.
aclnnStatus aclnnFaultyGetWorkspaceSize(const aclTensor* x, const char* bug, aclTensor* out,
                                        uint64_t* size, aclOpExecutor** executor) {
  const size_t unit = plaitDataTypeSize(plaitTensorDataType(x));
  const int64_t count = plaitTensorCount(x);
  for (int64_t i = -!strcmp(bug, "underrun"); i < count + !strcmp(bug, "overrun"); ++i) {
    if (i == 4 && !strcmp(bug, "skip")) continue;
    memcpy(plaitTensorElement(out, i), plaitTensorElement(x, i), unit);
  }
  if (!strcmp(bug, "input")) memset(plaitTensorElement(x, 4), 7, unit);
  if (!strcmp(bug, "gap")) memset((char*)plaitTensorData(x) + unit, 7, unit);
  if (!strcmp(bug, "byte")) memcpy(plaitTensorElement(out, count), plaitTensorData(x), 1);
  if (!strcmp(bug, "refuse"))
    return plaitFail(ACLNN_ERR_PARAM_INVALID, "%d are too few", (int)count);
  *size = 10;
  *executor = plaitCreateExecutor(&bug, sizeof bug);
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnFaulty(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream s) {
  const char* bug = *(const char**)plaitExecutorState(executor);
  plaitDestroyExecutor(executor);
  memset(workspace, 0, size + 2 * !strcmp(bug, "workspace"));
  return strcmp(bug, "late") ? ACLNN_SUCCESS : 561003;
}
