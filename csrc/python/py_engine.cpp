#include "python/py_engine.hpp"

#include <nanobind/stl/string.h>

#include "python/gil.hpp"
#include "python/work.hpp"

namespace plait {
namespace {

// Marks requests as waited for, for the watchdog.
class Waiting {
 public:
  explicit Waiting(std::span<Request* const> requests)
      : requests_(requests),
        count_(syscall(SYS_gettid) == getpid() ? &Request::main_waiters : &Request::other_waiters) {
    for (Request* request : requests) {
      request->is_observed = true;
      request->is_one_of_several = requests.size() > 1;
      ++request->waits;
      ++(request->*count_);
    }
  }
  ~Waiting() {
    for (Request* request : requests_) --(request->*count_);
  }

 private:
  std::span<Request* const> requests_;
  std::atomic<uint16_t> Request::* count_;
};

}  // namespace

void PyEngine::wait(Operation& operation, bool spin_first) {
  Request* const request = &operation.request;
  const bool is_brief = operation.bytes <= kBriefBytes;
  require_running();
  if (spin_first && is_brief && engine->spin(*request)) return;
  PyEngine* const self = this;
  wait_any({&self, 1}, {&request, 1}, is_brief);
}

void PyEngine::wait_any(std::span<PyEngine* const> owners, std::span<Request* const> requests,
                        bool is_brief) {
  Engine* const first = owners[0]->engine.get();
  std::vector<Engine*> several;
  for (size_t at = 0; owners.size() > 1 && at < owners.size(); ++at) {
    several.push_back(owners[at]->engine.get());
  }
  const std::span<Engine* const> engines =
      several.empty() ? std::span(&first, 1) : std::span<Engine* const>(several);
  std::optional<Waiting> marked;  // from the first tick on, as marking takes system calls
  Backoff backoff = first->backoff();
  while (true) {
    if (const WithoutGil released; Engine::wait(engines, requests, backoff)) {
      if (is_brief) first->note_brief_wait(backoff);
      return;
    }
    if (!marked) marked.emplace(requests);
    try {
      if (PyErr_CheckSignals() < 0) throw nb::python_error();
      for (PyEngine* owner : owners) owner->hooks.attr("look")();
      // Looking advances the work. If that has finished it, a failure belongs to the next call.
      if (std::ranges::any_of(requests, &Request::done)) return;
      for (PyEngine* owner : owners) {
        if (owner->engine->stopped()) owner->hooks.attr("watch")(false);
      }
    } catch (const nb::python_error& error) {
      const bool is_failure =
          std::ranges::any_of(engines, &Engine::stopped) && error.matches(support("PlaitError"));
      const auto name = nb::cast<std::string>(error.type().attr("__name__"));
      for (PyEngine* owner : is_failure ? owners.first(0) : owners) {
        owner->engine->stop("was interrupted by " + name);
        try {
          owner->hooks.attr("watch")(true);  // tells ranks on other hosts
        } catch (const nb::python_error&) {
        }
      }
      throw;
    }
  }
}

void PyEngine::refuse() const {
  hooks.attr("watch")(true);
  throw std::logic_error("the engine refused work, and the watchdog did not say why");
}

void PyEngine::open_link(size_t peer) {
  hooks.attr("connect")(nb::make_tuple(peer));
  connected_[peer] = true;
}

void PyEngine::add_events(Operation& operation, Trace::Phase phase, uint64_t began) {
  if (!operation.call && operation.transfers.empty()) return;
  if (phase == Trace::Phase::wait) {
    return trace->add({began, trace->now(), int64_t(operation.first_event), 0, -1, 0, phase, 0});
  }
  operation.first_event = trace->events();
  if (operation.call) {
    return trace->add({began, 0, int64_t(operation.sequence), operation.bytes, operation.root,
                       uint8_t(operation.kind), phase, 0});
  }
  for (const Transfer& transfer : operation.transfers) {
    const uint8_t flags = (&transfer == operation.transfers.data() ? 0 : Trace::kSameOperation) |
                          (transfer.takes_any_tag ? Trace::kAnyTag : 0);
    trace->add({began, 0, transfer.envelope.tag, transfer.envelope.bytes, int32_t(transfer.peer),
                uint8_t(uint8_t(OperationKind::send) + uint8_t(transfer.kind)), phase, flags});
  }
}

uint64_t PyEngine::end_events(const Operation& operation, bool is_cancelled) {
  const uint64_t now = trace->now();
  for (size_t at = 0; at < (operation.call ? 1 : operation.transfers.size()); ++at) {
    Trace::Event* const event = trace->find(operation.first_event + at);
    if (!event) continue;
    if (is_cancelled) {
      event->flags |= Trace::kCancelled;
    } else if (!operation.call) {  // a receive knows only now what it took
      const Transfer& transfer = operation.transfers[at];
      event->number = transfer.envelope.tag, event->bytes = transfer.envelope.bytes;
      event->peer = int32_t(transfer.peer), event->flags &= ~Trace::kAnyTag;
    }
    event->end = now;
  }
  return now;
}

void PyEngine::settle(bool all) {
  // Callbacks may start or settle other works, so those that are due are listed first.
  std::vector<nb::object> due;
  for (const Request* request : engine->take_announced()) {
    const auto found = works_with_callbacks.find(request);
    if (found != works_with_callbacks.end()) due.push_back(nb::borrow(found->second->self()));
  }
  if (all || engine->stopped()) {
    due.clear();
    for (Work* work : works) {
      if (work->can_settle()) due.push_back(nb::borrow(work->self()));
    }
  }
  for (const nb::object& work : due) nb::inst_ptr<Work>(work)->settle_if_done();
}

}  // namespace plait
