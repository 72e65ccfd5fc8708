// The engine as Python drives it: with its lock, its signal handlers and its objects in mind.
#pragma once

#include <list>
#include <unordered_map>

#include "core/engine/trace.hpp"
#include "python/operation.hpp"
#include "python/selections.hpp"

namespace plait {

class Work;

// Up to this size a call takes less time than handing Python's lock to another thread.
constexpr size_t kBriefBytes = 128 << 10;

class PyEngine {
 public:
  explicit PyEngine(std::shared_ptr<Engine> engine)
      : engine(std::move(engine)), connected_(this->engine->ranks()) {}

  // With `waits`, the caller is about to wait for it. Raises if the engine refuses.
  void start(Operation& operation, bool waits);

  // Both raise whatever the endpoint or a signal handler raises, having stopped the engine. The
  // second returns when any of the operations is done, whichever engines they belong to.
  void wait(Operation& operation, bool spin_first);
  static void wait_any(std::span<PyEngine* const> engines, std::span<Request* const> requests,
                       bool is_brief);

  void require_running() const {
    if (engine->stopped()) refuse();
  }
  [[noreturn]] void refuse() const;

  // Has the link to a rank on another host opened.
  void connect(size_t peer) {
    if (engine->spans_hosts() && !connected_[peer]) open_link(peer);
  }

  void record(Operation& operation, Trace::Phase phase, uint64_t began) {
    if (trace) add_events(operation, phase, began);
  }
  // Of an operation that is done. Returns the time.
  uint64_t record_end(const Operation& operation, bool is_cancelled = false) {
    return trace ? end_events(operation, is_cancelled) : 0;
  }

  // Settles the works that have been announced; with `all`, any that is done.
  void settle(bool all);

  const std::shared_ptr<Engine> engine;
  // What the core asks of Python: see EngineHooks in hooks.py.
  nb::object hooks;
  nb::object log;  // null unless each call is to be logged
  std::optional<Trace> trace;
  Selections selections;
  uint64_t collectives = 0;    // that have taken a sequence number
  bool has_lost_work = false;  // a Work has failed, which the program may never look at
  bool has_raised = false;     // so the program knows why the engine has stopped

  // Unsettled works, in the order of their calls, and those of them that have callbacks.
  std::list<Work*> works;
  std::unordered_map<const Request*, Work*> works_with_callbacks;
  bool is_adopted = false;  // by the progress thread

 private:
  void open_link(size_t peer);
  void add_events(Operation& operation, Trace::Phase phase, uint64_t began);
  uint64_t end_events(const Operation& operation, bool is_cancelled);

  std::vector<bool> connected_;
};

inline void PyEngine::start(Operation& operation, bool waits) {
  using enum Engine::Then;
  const bool is_brief = operation.bytes <= kBriefBytes;
  bool is_taken;
  if (operation.call) {
    ++collectives;
    is_taken = engine->start(operation.invocation, !is_brief ? leave : waits ? spin : go_on);
  } else {
    // Posting a large message only announces it.
    is_taken = engine->start(operation.transfers, is_brief && waits ? spin : go_on);
  }
  if (!is_taken) refuse();
}

}  // namespace plait
