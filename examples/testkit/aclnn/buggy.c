// The kernels of correct.c with seven bugs. Like real ones, each shows only for some inputs.
#include <unistd.h>

#include "add_sum.h"
#include "arguments.h"

enum { BLOCK = 8 };

aclnnStatus aclnnAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  const Arguments a = take_arguments(executor);
  const aclDataType dtype = plaitTensorDataType(a.out);
  int64_t count = plaitTensorCount(a.out);
  const int64_t tail = count - count % BLOCK;

  // A crash: a 0-d tensor's shape is taken to be somewhere else.
  const int64_t* volatile shape = plaitTensorRank(a.out) ? plaitTensorShape(a.out) : NULL;
  // A hang: it waits for a first block, and an empty tensor has none.
  while (shape[0] == 0) pause();
  // An overrun: the last block is always a whole one.
  if (dtype == ACL_INT32 && count > tail) count = tail + BLOCK;
  // An unwritten output: the tail is left out.
  if (dtype == ACL_BF16) count = tail;

  for (int64_t i = 0; i < count; ++i) {
    double alpha = a.alpha;
    // A wrong tail: it forgets alpha.
    if (dtype == ACL_FLOAT16 && i >= tail) alpha = 1;
    // One wrong element, at the edge of a tile.
    if (i == 1024) alpha = 0;
    plaitTensorSet(a.out, i, plaitTensorGet(a.self, i) + alpha * plaitTensorGet(a.other, i));
  }
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnSum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  const Arguments a = take_arguments(executor);
  const int64_t rows = plaitTensorCount(a.out), count = plaitTensorCount(a.self);
  for (int64_t row = 0; row < rows; ++row) plaitTensorSet(a.out, row, 0);
  for (int64_t i = 0; i < count; ++i) {
    // Low-precision accumulation: the total is kept in the output's dtype.
    const int64_t row = i / (count / rows);
    plaitTensorSet(a.out, row, plaitTensorGet(a.out, row) + plaitTensorGet(a.self, i));
  }
  return ACLNN_SUCCESS;
}
