// An operation: a request with its parts, and the Python objects whose memory they use.
#pragma once

#include <vector>

#include "core/engine/process.hpp"
#include "python/arrays.hpp"

namespace plait {

// As a trace and Python know them. The collectives come first.
enum class OperationKind : uint8_t {
  all_reduce,
  reduce,
  broadcast,
  all_gather,
  gather,
  reduce_scatter,
  scatter,
  all_to_all,
  barrier,
  scan,
  exscan,
  send,
  recv,
  probe,
  refusal,
};
constexpr const char* kOperationNames[] = {
    "all_reduce",     "reduce",  "broadcast",  "all_gather", "gather",
    "reduce_scatter", "scatter", "all_to_all", "barrier",    "scan",
    "exscan",         "send",    "recv",       "probe",      "refusal"};

class Operation {
 public:
  explicit Operation(Engine& engine) : engine(engine) {}
  Operation(const Operation&) = delete;
  ~Operation() {
    if (!request.done() && engine.process().is_ours()) abandon();
  }

  void keep(nb::object object) {
    if (!kept_[1].is_valid()) return void(kept_[kept_[0].is_valid()] = std::move(object));
    more_kept_.push_back(std::move(object));
  }
  void keep_only(nb::object object) {
    kept_ = {std::move(object)};
    more_kept_.clear();
  }

  Engine& engine;
  Request request;
  size_t bytes = 0;
  uint64_t first_event = 0;  // in the trace

  // A collective.
  std::shared_ptr<const Call> call;
  Invocation invocation;
  std::array<std::unique_ptr<Noncontiguous>, 2> strided;
  uint64_t sequence = 0;
  int32_t root = -1;
  OperationKind kind = OperationKind::refusal;

  // Or else messages.
  std::vector<Transfer> transfers;

 private:
  [[gnu::cold]] void abandon() {
    engine.stop("abandoned a call");
    if (!call || !call->has_direct) return;
    for (const uint64_t offset : invocation.heap_offsets) engine.process().heap().retire(offset);
  }

  std::array<nb::object, 2> kept_;
  std::vector<nb::object> more_kept_;
};

}  // namespace plait
