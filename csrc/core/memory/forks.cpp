#include "core/memory/forks.hpp"

#include <list>
#include <mutex>
#include <vector>

#include "core/os/mapping.hpp"
#include "system/calls.hpp"

namespace plait {
namespace {

// The children that were forked between two allocations, and their descendants. They inherit a
// mapping of `token`, and the kernel refuses to seal a file against writes while it is mapped. A
// pipe would not do, as a daemon closes its descriptors.
struct Children {
  bool have_ended() const { return seal_against_writes(token.get()) == 0; }

  uint64_t newest_array;
  Descriptor token;  // without one, they count as running for ever
  std::vector<std::shared_ptr<void>> dropped;
};

struct Forks {
  // Never destroyed: at exit, children may still be reading what has been dropped.
  static Forks& instance() {
    static Forks* const forks = [] {
      pthread_atfork([] { instance().before_fork(); }, [] { instance().in_parent(); },
                     [] { instance().in_child(); });
      return new Forks;
    }();
    return *forks;
  }

  void before_fork() {
    mutex.lock();
    if (!live_arrays) return;
    try {
      if (running.empty() || running.back().newest_array != arrays) {
        running.push_back({arrays});
        running.back().token = {create_memfd("plait-fork", true), "cannot follow a fork"};
      }
      inherited = Mapping(running.back().token.get(), 0, page_size());
    } catch (const std::system_error&) {
      running.back().token.reset();
    }
  }

  void in_parent() {
    inherited = {};
    mutex.unlock();
  }

  void in_child() {
    new Mapping(std::move(inherited));  // for as long as this process lasts
    running.clear();
    mutex.unlock();
  }

  void forget_ended() {
    running.remove_if([](const Children& children) { return children.have_ended(); });
  }

  std::mutex mutex;  // a thread may fork without Python's lock
  uint64_t arrays = 0, live_arrays = 0;
  std::list<Children> running;
  Mapping inherited;
};

}  // namespace

ForkGuard::ForkGuard(std::shared_ptr<void> memory) : memory_(std::move(memory)) {
  Forks& forks = Forks::instance();
  const std::lock_guard lock(forks.mutex);
  forks.forget_ended();
  number_ = ++forks.arrays;
  ++forks.live_arrays;
}

ForkGuard::~ForkGuard() {
  Forks& forks = Forks::instance();
  const std::lock_guard lock(forks.mutex);
  forks.forget_ended();
  --forks.live_arrays;
  for (Children& children : forks.running) {
    if (children.newest_array >= number_) children.dropped.push_back(memory_);
  }
}

}  // namespace plait
