#include "core/os/thread_pool.hpp"

#include <string>

namespace plait {

ThreadPool::ThreadPool(size_t threads) {
  try {
    for (size_t number = 1; number < threads; ++number) {
      workers_.push_back(start_thread("plait-work-" + std::to_string(number), [this] { serve(); }));
    }
  } catch (...) {
    dismiss();
    throw;
  }
}

ThreadPool::~ThreadPool() { dismiss(); }

void ThreadPool::dismiss() {
  dismissed_ = true;
  doorbell_.ring();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(size_t count, const void* job, Invoke invoke) {
  job_ = job;
  invoke_ = invoke;
  unfinished_ = count;
  unclaimed_ = count;
  doorbell_.ring();
  while (do_one()) {
  }
  // No job blocks, so this is short.
  while (unfinished_ > 0) sched_yield();
  if (cancelled_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
}

bool ThreadPool::do_one() {
  size_t left = unclaimed_;
  do {
    if (left == 0) return false;
  } while (!unclaimed_.compare_exchange_weak(left, left - 1));
  try {
    if (!cancelled()) invoke_(job_, left - 1);
  } catch (...) {
    if (!cancelled_.exchange(true)) error_ = std::current_exception();
  }
  --unfinished_;
  return true;
}

void ThreadPool::serve() {
  Backoff backoff({}, std::chrono::microseconds(200));  // spans the gap between two rounds
  while (!dismissed_) {
    if (do_one()) {
      backoff.reset();
    } else if (const auto now = Clock::now(); !backoff.linger(now)) {
      doorbell_.sleep_unless([&] { return unclaimed_ > 0 || dismissed_; },
                             now + std::chrono::hours(1));
    }
  }
}

}  // namespace plait
