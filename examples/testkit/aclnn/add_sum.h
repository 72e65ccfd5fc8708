// Two operators, after torch.add and torch.sum.
#ifndef ADD_SUM_H_
#define ADD_SUM_H_

#include "plait_aclnn.h"

// out = self + alpha * other
aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor* self, const aclTensor* other,
                                     const aclScalar* alpha, aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

// Sums along the last axis, which dim must name.
aclnnStatus aclnnSumGetWorkspaceSize(const aclTensor* self, int64_t dim, aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

#endif  // ADD_SUM_H_
