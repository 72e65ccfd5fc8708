// The memory functions of the ACL runtime, for operators and plugins that call them on a CPU.
#include <cstdlib>
#include <cstring>

#include "plait_aclnn.h"

namespace {

aclnnStatus too_large(size_t size, size_t room) {
  return plaitFail(ACLNN_ERR_PARAM_INVALID, "%zu bytes do not fit into %zu", size, room);
}

}  // namespace

aclnnStatus aclrtMalloc(void** address, size_t size, aclrtMemMallocPolicy) {
  if (posix_memalign(address, 64, size) == 0) return ACLNN_SUCCESS;
  return plaitFail(ACLNN_ERR_RUNTIME_ERROR, "cannot allocate %zu bytes", size);
}

aclnnStatus aclrtFree(void* address) {
  std::free(address);
  return ACLNN_SUCCESS;
}

aclnnStatus aclrtMemcpy(void* target, size_t room, const void* source, size_t size,
                        aclrtMemcpyKind) {
  if (size > room) return too_large(size, room);
  if (size) std::memmove(target, source, size);
  return ACLNN_SUCCESS;
}

aclnnStatus aclrtMemset(void* target, size_t room, int32_t byte, size_t size) {
  if (size > room) return too_large(size, room);
  if (size) std::memset(target, byte, size);
  return ACLNN_SUCCESS;
}

aclnnStatus aclrtSynchronizeStream(aclrtStream) { return ACLNN_SUCCESS; }
