// Kernels for any real dtype and any strides.
#include "add_sum.h"
#include "arguments.h"

aclnnStatus aclnnAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  const Arguments a = take_arguments(executor);
  const int64_t count = plaitTensorCount(a.out);
  for (int64_t i = 0; i < count; ++i) {
    plaitTensorSet(a.out, i, plaitTensorGet(a.self, i) + a.alpha * plaitTensorGet(a.other, i));
  }
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnSum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  const Arguments a = take_arguments(executor);
  const int64_t rows = plaitTensorCount(a.out), count = plaitTensorCount(a.self);
  double* totals = workspace;
  for (int64_t row = 0; row < rows; ++row) totals[row] = 0;
  for (int64_t i = 0; i < count; ++i) totals[i / (count / rows)] += plaitTensorGet(a.self, i);
  for (int64_t row = 0; row < rows; ++row) plaitTensorSet(a.out, row, totals[row]);
  return ACLNN_SUCCESS;
}
