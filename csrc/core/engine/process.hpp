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

  // Has `drive` make progress on an engine for as long as it is busy and nobody waits on it.
  void adopt(Engine& engine);

  // The body of the progress thread. Returns after a tick, on trouble, after `interrupt`, or when
  // something has finished while `eager` is set.
  void drive();

  // Lets go of the heap and the service thread: after the last communicator, and in a forked child.
  void disown();

  void interrupt();
  void set_eager(bool eager) { eager_ = eager; }

  // Tells this process's sleepers to look again.
  void wake();
  void announce_finished();

 private:
  std::vector<std::shared_ptr<Engine>> busy_engines();
  void stop_service();

  const pid_t pid_ = getpid();
  const std::shared_ptr<Heap> heap_ = std::make_shared<Heap>();
  std::unique_ptr<Service> service_ = std::make_unique<Service>(heap_->header());
  // The progress thread sleeps here when it has nothing to drive, where peers do not wake it.
  Doorbell idle_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Engine>> adopted_;
  std::atomic<bool> changed_{false}, interrupted_{false}, eager_{false};
};

}  // namespace plait
