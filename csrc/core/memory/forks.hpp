// Keeps the shared arrays that a forked child has inherited from being freed under it.
#pragma once

#include <cstdint>
#include <memory>

namespace plait {

// Owns an array's memory. If it is dropped while a child that was forked in its lifetime is still
// running, the memory is freed later: at the first allocation or release after the last such child
// has exited or called exec. Python's lock guards these.
class ForkGuard {
 public:
  explicit ForkGuard(std::shared_ptr<void> memory);
  ForkGuard(const ForkGuard&) = delete;
  ~ForkGuard();

 private:
  std::shared_ptr<void> memory_;
  uint64_t number_;
};

}  // namespace plait
