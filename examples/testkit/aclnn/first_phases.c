// The first phases check the arguments and keep them. Both versions of the kernels share them.
#include "add_sum.h"
#include "arguments.h"

aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor* self, const aclTensor* other,
                                     const aclScalar* alpha, aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  if (!self || !other || !alpha || !out) return plaitFail(ACLNN_ERR_PARAM_NULLPTR, "a null input");
  if (plaitTensorCount(self) != plaitTensorCount(other)) {
    return plaitFail(ACLNN_ERR_PARAM_INVALID, "self and other must match in size");
  }
  const Arguments arguments = {self, other, out, plaitScalarGet(alpha)};
  *workspaceSize = 0;
  *executor = plaitCreateExecutor(&arguments, sizeof arguments);
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnSumGetWorkspaceSize(const aclTensor* self, int64_t dim, aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  if (!self || !out) return plaitFail(ACLNN_ERR_PARAM_NULLPTR, "a null input");
  if (dim != -1 && dim != (int64_t)plaitTensorRank(self) - 1) {
    return plaitFail(ACLNN_ERR_PARAM_INVALID, "dim is %lld, not the last axis", (long long)dim);
  }
  const Arguments arguments = {.self = self, .out = out};
  *workspaceSize = plaitTensorCount(out) * sizeof(double);  // a total for each row
  *executor = plaitCreateExecutor(&arguments, sizeof arguments);
  return ACLNN_SUCCESS;
}
