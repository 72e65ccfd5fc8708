// The Python class Work, and the one way in which every operation is run.
#pragma once

#include <functional>

#include "python/arguments.hpp"

namespace plait {

// Makes the caller's result of an operation that is done.
using Finish = std::function<nb::object(Operation&)>;

// An operation that was started with `async_op=True`. It is *settled* once it has its result or its
// error, and its callbacks have been called. Until then its engine keeps it alive.
class Work {
 public:
  static nb::object make(const Caller& caller);
  // For an operation that has been started, and that nobody is going to wait for.
  static nb::object adopt(const Caller& caller, std::shared_ptr<Operation> operation);

  PyObject* self() const { return self_; }
  Operation& operation() { return *operation_; }

  // `finish` may be empty if `result` is the result.
  void start(const Caller& caller, nb::object result, Finish finish);

  bool can_settle() const { return operation_->request.done() || engine_.engine->stopped(); }
  bool has_ended() const { return !operation_ || can_settle(); }
  bool settle_if_done();

  bool done();
  bool failed() const { return error_.is_valid(); }
  nb::object wait();
  bool cancel();
  bool cancelled() const { return is_cancelled_; }
  nb::object status() const;
  void add_done_callback(nb::object callback);
  bool must_finish() const;  // before its communicator closes

  static size_t wait_any(nb::iterable works);

 private:
  Work(const Caller& caller, PyObject* self, std::shared_ptr<Operation> operation);

  static nb::object make(const Caller& caller, std::shared_ptr<Operation> operation);
  void leave_unattended();
  void settle();
  void call(nb::handle callback);

  PyObject* const self_;
  PyEngine& engine_;
  const nb::object engine_object_;
  // Kept so that a forgotten communicator does not close under its work.
  nb::object communicator_;
  // A thread that waits has its own reference, as another may settle the work meanwhile.
  std::shared_ptr<Operation> operation_;
  std::optional<std::list<Work*>::iterator> place_;
  nb::object result_, error_;
  Finish finish_;
  std::vector<nb::object> callbacks_;
  std::optional<std::pair<int64_t, Frame>> received_;  // the source and the envelope
  bool is_cancelled_ = false, has_failed_in_engine_ = false;
};

nb::object make_status(int64_t source, const Frame& envelope);

// `prepare(operation)` fills an operation in, which is then run. The call returns
// `finish(operation)` or, without that, `result`; if it is asynchronous, a Work that will.
template <class Finisher = std::nullptr_t>
nb::object run(Caller& caller, bool is_async, nb::handle result, auto prepare,
               Finisher finish = nullptr) {
  PyEngine& engine = caller.engine;
  if (is_async) {
    nb::object object = Work::make(caller);
    Work& work = *nb::inst_ptr<Work>(object);
    prepare(work.operation());
    work.start(caller, nb::borrow(result), std::move(finish));
    return object;
  }
  Operation operation(*engine.engine);
  prepare(operation);
  engine.record(operation, Trace::Phase::call, caller.began);
  engine.start(operation, true);
  if (!operation.request.done()) engine.wait(operation, false);
  caller.began = engine.record_end(operation);  // the call may go on with another operation
  if constexpr (std::is_null_pointer_v<Finisher>) {
    return nb::borrow(result);
  } else {
    return finish(operation);
  }
}

}  // namespace plait
