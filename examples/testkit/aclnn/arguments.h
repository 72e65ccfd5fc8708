// What the first phases pass to the second.
#ifndef ARGUMENTS_H_
#define ARGUMENTS_H_

#include "plait_aclnn.h"

typedef struct {
  const aclTensor *self, *other, *out;
  double alpha;
} Arguments;

static inline Arguments take_arguments(aclOpExecutor* executor) {
  const Arguments arguments = *(Arguments*)plaitExecutorState(executor);
  plaitDestroyExecutor(executor);
  return arguments;
}

#endif  // ARGUMENTS_H_
