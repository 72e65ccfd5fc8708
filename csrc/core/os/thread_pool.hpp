// Persistent worker threads, which share jobs with whoever calls `run`.
#pragma once

#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/os/doorbell.hpp"

namespace plait {

class ThreadPool {
 public:
  explicit ThreadPool(size_t threads);  // the caller counts as one
  ~ThreadPool();

  size_t size() const { return workers_.size() + 1; }

  // Calls job(0) to job(count - 1), and returns when none is running any more. After an exception
  // the jobs that have not begun are dropped, and the first exception is thrown here.
  template <class Job>
  void run(size_t count, const Job& job) {
    run(count, &job, [](const void* it, size_t index) { (*static_cast<const Job*>(it))(index); });
  }

  // For long jobs to look at.
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }

 private:
  using Invoke = void (*)(const void*, size_t);

  void run(size_t count, const void* job, Invoke invoke);
  bool do_one();
  void serve();
  void dismiss();

  // A thread reads these only after it has claimed a job, and they stay until that is finished.
  const void* job_ = nullptr;
  Invoke invoke_ = nullptr;
  std::exception_ptr error_;

  std::atomic<size_t> unclaimed_{0}, unfinished_{0};
  std::atomic<bool> cancelled_{false}, dismissed_{false};
  Doorbell doorbell_;
  std::vector<std::thread> workers_;
};

}  // namespace plait
