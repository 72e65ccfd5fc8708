// ThreadSanitizer knows memory by its address, so here all mappings of a file get the same one.
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

extern "C" void* __real_mmap(void*, size_t, int, int, int, off_t);
extern "C" int __real_munmap(void*, size_t);

namespace {

constexpr size_t kFileLimit = 16 << 20;
std::mutex files_mutex;
std::map<ino_t, char*> files;

}  // namespace

void forget_files() {
  for (const auto& [inode, base] : files) __real_munmap(base, kFileLimit);
  files.clear();
}

extern "C" void* __wrap_mmap(void* at, size_t bytes, int access, int flags, int fd, off_t offset) {
  struct stat file;
  if (fd < 0 || fstat(fd, &file) != 0) return __real_mmap(at, bytes, access, flags, fd, offset);
  if (offset + bytes > kFileLimit) return MAP_FAILED;
  const std::lock_guard lock(files_mutex);
  char*& base = files[file.st_ino];
  if (!base) base = static_cast<char*>(__real_mmap(nullptr, kFileLimit, access, flags, fd, 0));
  return base + offset;
}

extern "C" int __wrap_munmap(void*, size_t) { return 0; }

extern "C" void* __wrap_mremap(void* at, size_t, size_t, int, ...) { return at; }
