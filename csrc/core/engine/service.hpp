// A process's thread for what peers need of it while it is in no call, or in another
// communicator's. It never takes Python's lock.
//
// It sends heartbeats, by which a waiter tells a rank that is late from one that is stopped or
// blocked. And it reads the links of idle engines, so that a sender's credit does not depend on the
// size of a pipe.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "core/memory/heap.hpp"

namespace plait {

class Engine;

class Service {
 public:
  explicit Service(HeapHeader& header) : header_(header) {}
  ~Service() { stop(); }

  // Does nothing if it is running.
  void start(Clock::duration heartbeat_period);
  void stop();

  void add(Engine& engine);
  void remove(Engine& engine);

  // The next heartbeat carries the longest time that has been reported since the last.
  void report_blocked(bool is_main_thread, uint64_t milliseconds);

 private:
  void run(Clock::duration heartbeat_period);
  void beat();
  bool drain();

  HeapHeader& header_;
  std::mutex mutex_;
  std::vector<Engine*> engines_;
  std::array<std::atomic<uint64_t>, 2> blocked_milliseconds_{};
  std::atomic<bool> stopping_{false}, has_sockets_{false};
  std::thread thread_;
};

}  // namespace plait
