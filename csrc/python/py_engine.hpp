// The engine as Python drives it: with its lock, its signal handlers and its objects in mind.
#pragma once

#include "python/call_cache.hpp"
#include "python/plain_messages.hpp"

namespace plait {

class PyEngine {
 public:
  explicit PyEngine(std::shared_ptr<Engine> engine) : engine(std::move(engine)) {}

  // Returns (Operation or None, result) when `background`, else the result. Returns NotImplemented
  // if no call with such arguments is remembered.
  nb::object repeat(nb::handle self, const Arguments& arguments, bool background);

  // A blocking send, recv or batch. Each returns NotImplemented unless its messages are plain.
  nb::object message(bool sends, PyObject* x, PyObject* peer, PyObject* tag);
  nb::object batch(PyObject* items);

  // Each returns the Operation when `background`. Else the first returns None, and the second the
  // peer of its last item.
  nb::object run(nb::handle self, nb::handle call, nb::handle input, nb::handle output,
                 bool background);
  nb::object exchange(nb::handle self, nb::list items, bool background);

  // Raises whatever `watch` or a signal handler raises, having stopped the engine.
  void wait(Operation& operation, bool spin_first = true);

  const std::shared_ptr<Engine> engine;
  CallCache cache;
  PlainMessages plain_messages;
  uint64_t collectives = 0;      // that have taken a sequence number
  bool repeats_messages = true;  // false while Python logs each one
  // Called on every tick of a wait, and raises when the wait is in vain. Its argument says that
  // the engine has refused work, so that it must raise.
  nb::object watch;

 private:
  std::array<size_t, 2> checked_bytes(nb::handle call, nb::handle input, nb::handle output) const;
  void prepare_call(Operation& operation, nb::handle call, nb::handle input, nb::handle output,
                    std::array<size_t, 2> bytes);
  void finish_call(Operation& operation);
  void prepare_items(Operation& operation, nb::list items);
  void finish_transfers(Operation& operation);
  nb::object leave_running(nb::handle self, std::unique_ptr<Operation> operation);
  [[noreturn]] void refuse();

  Operation::Storage spare_;  // a plain message borrows it, and so allocates nothing
};

}  // namespace plait
