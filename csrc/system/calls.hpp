// System calls that an older C library has no function for. Each returns -1 and sets errno.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace plait {

inline int create_memfd(const char* name, bool sealable = false) {
  constexpr unsigned kCloseOnExec = 1, kAllowSealing = 2;
  return int(syscall(SYS_memfd_create, name, kCloseOnExec | (sealable ? kAllowSealing : 0)));
}

// It fails while any process has the file mapped for writing.
inline int seal_against_writes(int memfd) {
  constexpr int kAddSeals = 1033, kSealWrite = 8;
  return fcntl(memfd, kAddSeals, kSealWrite);
}

inline int open_pidfd(pid_t pid) {
#ifdef SYS_pidfd_open
  constexpr long kNumber = SYS_pidfd_open;
#else
  constexpr long kNumber = 434;  // Newer than these headers, and the same on x86, Arm and POWER.
#endif
  return int(syscall(kNumber, pid, 0));
}

}  // namespace plait
