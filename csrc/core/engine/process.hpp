// What the communicators of one process share: the heap, its doorbell, and unattended work.
#pragma once

#include <mutex>
#include <vector>

#include "core/engine/engine.hpp"
#include "core/engine/service.hpp"

namespace plait {

class Process {
 public:
  ~Process() { stop_service(); }

  Service& service() const { return *service_; }
  Heap& heap() const { return *heap_; }
  Doorbell& doorbell() const { return heap_->doorbell(); }
  bool is_ours() const { return pid_ == getpid(); }

  // Has `drive` make progress on an engine whenever it is busy and nobody waits on it.
  void adopt(Engine& engine);

  // Work has been left unfinished. Its caller may be back in microseconds, so this wakes the
  // progress thread only if that is not going to look within a millisecond anyway.
  void note_unattended() {
    has_new_work_.store(true, std::memory_order_relaxed);
    if (is_parked_.load() && is_parked_.exchange(false)) wake();
  }

  // The body of the progress thread. It returns after `interrupt`, on trouble, and when a tick has
  // passed with work pending. `has_work` says that Python knows of some.
  void drive(bool has_work);
  // Somebody waits for a callback, and so will not drive the work that it is for.
  void hurry();

  // Lets go of the heap and the service thread: after the last communicator, and in a forked child.
  void disown();

  void interrupt();
  // Tells this process's sleepers to look again.
  void wake();

 private:
  std::vector<std::shared_ptr<Engine>> adopted_engines();
  void stop_service();

  const pid_t pid_ = getpid();
  const std::shared_ptr<Heap> heap_ = std::make_shared<Heap>();
  std::unique_ptr<Service> service_ = std::make_unique<Service>(heap_->header());
  // The progress thread sleeps here while callers drive the engines, where peers do not wake it.
  Doorbell idle_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Engine>> adopted_;
  std::atomic<bool> changed_{false}, interrupted_{false}, has_new_work_{false}, is_parked_{false};
  std::atomic<bool> is_hurried_{false};
  Clock::time_point caller_seen_at_;  // the progress thread's
};

}  // namespace plait
