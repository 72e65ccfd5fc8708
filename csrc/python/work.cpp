#include "python/work.hpp"

#include "python/gil.hpp"

namespace plait {
namespace {

using namespace nb::literals;

Work& work_at(const nb::list& works, size_t index) {
  const nb::handle work = PyList_GET_ITEM(works.ptr(), index);
  if (!nb::isinstance<Work>(work)) {
    reject("works[{}] is of type {}; allowed: plait.Work", index, work.type().attr("__name__"));
  }
  return *nb::inst_ptr<Work>(work);
}

nb::list wait_all(nb::iterable given) {
  const auto works = nb::steal<nb::list>(checked(PySequence_List(given.ptr())).release());
  for (size_t index = 0; index < works.size(); ++index) work_at(works, index);
  for (size_t index = 0; index < works.size(); ++index) works[index] = work_at(works, index).wait();
  return works;
}

// Plain methods of CPython, which are quicker to call than nanobind's and show their signatures.
Work& work_of(PyObject* self) {
  if (!nb::inst_ready(self))
    reject("this Work belongs to no call; allowed: one that a call returned");
  return *nb::inst_ptr<Work>(self);
}

template <auto kMethod>
PyObject* method(PyObject* self, PyObject*) {
  return guarded([&] { return nb::cast((work_of(self).*kMethod)()); });
}

PyObject* add_done_callback(PyObject* self, PyObject* given, PyObject* named) {
  static char* names[] = {const_cast<char*>("callback"), nullptr};
  PyObject* callback;
  if (!PyArg_ParseTupleAndKeywords(given, named, "O:add_done_callback", names, &callback))
    return nullptr;
  return guarded([&] { return work_of(self).add_done_callback(nb::borrow(callback)), nb::none(); });
}

PyMethodDef kWorkMethods[] = {
    {"wait", method<&Work::wait>, METH_NOARGS,
     "wait(self)\n--\n\nReturn the result, or raise the error."},
    {"done", method<&Work::done>, METH_NOARGS,
     "done(self)\n--\n\nWhether it has finished, failed or been cancelled. Never blocks."},
    {"failed", method<&Work::failed>, METH_NOARGS,
     "failed(self)\n--\n\nWhether it has ended with an error. Unlike `wait`, it does not report "
     "it."},
    {"cancel", method<&Work::cancel>, METH_NOARGS,
     "cancel(self)\n--\n\nWithdraw a receive that no message has matched. Returns `cancelled()`."},
    {"cancelled", method<&Work::cancelled>, METH_NOARGS,
     "cancelled(self)\n--\n\nWhether it has been cancelled. Its result is then None."},
    {"add_done_callback", PyCFunction(reinterpret_cast<void*>(add_done_callback)),
     METH_VARARGS | METH_KEYWORDS,
     "add_done_callback(self, callback)\n--\n\n"
     "Call `callback(work)` once it is done: now, or on the thread that finds it so."}};

}  // namespace

nb::object make_status(int64_t source, const Frame& envelope) {
  const TypeLabel& label = envelope.contents.type;
  return support("Status")(source, envelope.tag, envelope.bytes / std::max(envelope.item_bytes, 1u),
                           envelope.bytes,
                           nb::str(label.data(), strnlen(label.data(), label.size())));
}

Work::Work(const Caller& caller, PyObject* self, std::shared_ptr<Operation> operation)
    : self_(self),
      engine_(caller.engine),
      engine_object_(nb::borrow(caller.engine_object)),
      communicator_(nb::borrow(caller.communicator)),
      operation_(std::move(operation)) {}

nb::object Work::make(const Caller& caller) {
  return make(caller, std::make_shared<Operation>(*caller.engine.engine));
}

nb::object Work::adopt(const Caller& caller, std::shared_ptr<Operation> operation) {
  nb::object object = make(caller, std::move(operation));
  Work& work = *nb::inst_ptr<Work>(object);
  work.result_ = nb::none();
  work.leave_unattended();
  return object;
}

nb::object Work::make(const Caller& caller, std::shared_ptr<Operation> operation) {
  static const nb::handle type = nb::type<Work>();
  nb::object object = nb::inst_alloc(type);
  new (nb::inst_ptr<Work>(object)) Work(caller, object.ptr(), std::move(operation));
  nb::inst_mark_ready(object);
  return object;
}

void Work::start(const Caller& caller, nb::object result, Finish finish) {
  result_ = std::move(result);
  finish_ = std::move(finish);
  // Its envelopes belong to the engine from the start on.
  engine_.record(*operation_, Trace::Phase::start, caller.began);
  engine_.start(*operation_, false);
  leave_unattended();
}

void Work::leave_unattended() {
  if (operation_->request.done()) return settle();
  if (!engine_.is_adopted) {
    engine_.hooks.attr("start_progress")();
    engine_.engine->process().adopt(*engine_.engine);
    engine_.is_adopted = true;
  }
  place_ = engine_.works.insert(engine_.works.end(), this);
  Py_INCREF(self_);
  engine_.engine->process().note_unattended();
}

bool Work::settle_if_done() {
  if (operation_ && can_settle()) settle();
  return !operation_;
}

void Work::settle() {
  const nb::object alive = nb::borrow(self_);
  // Making the result or the error may run Python, and so let another thread in. That one must find
  // the work either unsettled or whole, so nothing changes until it is ready.
  const std::shared_ptr operation = operation_;
  const bool is_done = operation->request.done();
  nb::object result = result_, error;
  if (!is_done) {
    error = engine_.hooks.attr("error")();
  } else if (is_cancelled_) {
    result = nb::none();
  } else if (finish_) {
    try {
      result = Finish(finish_)(*operation);
    } catch (const nb::python_error& raised) {
      if (!raised.matches(PyExc_Exception)) throw;
      error = nb::borrow(raised.value());
    }
  }
  if (!operation_) return;
  operation_.reset();
  if (is_done) engine_.record_end(*operation, is_cancelled_);
  result_ = std::move(result), error_ = std::move(error);
  const Finish finish = std::exchange(finish_, nullptr);
  const nb::object communicator = std::move(communicator_);
  if (const auto& transfers = operation->transfers;
      is_done && !is_cancelled_ && transfers.size() == 1 && !transfers[0].sends()) {
    received_.emplace(transfers[0].peer, transfers[0].envelope);
  }
  has_failed_in_engine_ = !is_done;
  // Without a reason the engine was closed, which drops receives on purpose.
  const bool is_refusal = operation->call && !operation->call->selection;
  engine_.has_lost_work |= !is_done && !is_refusal && !engine_.engine->reason().empty();
  if (place_) {
    engine_.works.erase(*std::exchange(place_, std::nullopt));
    Py_DECREF(self_);
  }
  if (callbacks_.empty()) return;
  engine_.works_with_callbacks.erase(&operation->request);
  for (const nb::object& callback : std::exchange(callbacks_, {})) call(callback);
}

void Work::call(nb::handle callback) {
  try {
    callback(nb::handle(self_));
  } catch (const nb::python_error& error) {
    support("report_callback_error")(error.value());
  }
}

bool Work::done() {
  if (operation_ && !operation_->request.done()) {
    operation_->request.is_observed = true;
    // A program that polls should not have to wait for the progress thread.
    if (operation_->bytes <= kBriefBytes) engine_.engine->poll();
  }
  return settle_if_done();
}

nb::object Work::wait() {
  if (const std::shared_ptr operation = operation_) {
    const uint64_t began = engine_.trace ? Trace::ticks() : 0;
    try {
      if (!operation->request.done()) engine_.wait(*operation, true);
      if (!is_cancelled_) engine_.record(*operation, Trace::Phase::wait, began);
    } catch (const nb::python_error& error) {
      // A failure has stopped the engine, and settling finds it again.
      if (!engine_.engine->stopped() || !error.matches(support("PlaitError"))) throw;
    }
    if (operation_) settle();
  }
  if (!error_.is_valid()) return result_;
  engine_.has_raised |= has_failed_in_engine_;
  // A copy, as a raised error keeps the frames that hold this work.
  const nb::object copy = support("copy")(error_);
  PyErr_SetObject(copy.type().ptr(), copy.ptr());
  throw nb::python_error();
}

bool Work::cancel() {
  if (const std::shared_ptr operation = operation_; operation && operation->transfers.size() == 1) {
    // Python's lock stays held, so that no thread settles it before it is known to be cancelled.
    is_cancelled_ |= engine_.engine->cancel(operation->transfers[0]);
    settle_if_done();
  }
  return is_cancelled_;
}

nb::object Work::status() const {
  return received_ ? make_status(received_->first, received_->second) : nb::none();
}

void Work::add_done_callback(nb::object callback) {
  if (settle_if_done()) return call(callback);
  callbacks_.push_back(std::move(callback));
  Request& request = operation_->request;
  engine_.works_with_callbacks.emplace(&request, this);
  request.is_observed = true;
  request.ask_for_announcement();
  if (!settle_if_done()) engine_.engine->process().hurry();
}

bool Work::must_finish() const {
  return operation_ &&
         (operation_->call || std::ranges::any_of(operation_->transfers, &Transfer::sends));
}

size_t Work::wait_any(nb::iterable given) {
  const auto works = nb::steal<nb::list>(checked(PySequence_List(given.ptr())).release());
  if (works.empty()) reject("works is empty; allowed: one or more of plait.Work");
  for (size_t index = 0; index < works.size(); ++index) work_at(works, index);
  const uint64_t began = Trace::ticks();
  std::vector<std::shared_ptr<Operation>> operations;
  while (true) {
    for (size_t index = 0; index < works.size(); ++index) {
      Work& work = work_at(works, index);
      if (work.operation_ && work.operation_->request.done()) {
        work.engine_.record(*work.operation_, Trace::Phase::wait, began);
      }
      if (work.settle_if_done()) return index;
    }
    std::vector<PyEngine*> engines;
    std::vector<Request*> requests;
    for (size_t index = 0; index < works.size(); ++index) {
      Work& work = work_at(works, index);
      requests.push_back(&operations.emplace_back(work.operation_)->request);
      if (!std::ranges::count(engines, &work.engine_)) engines.push_back(&work.engine_);
    }
    // The work of an engine that has failed is done, and its `wait` raises.
    std::vector<bool> had_raised;
    for (PyEngine* engine : engines) had_raised.push_back(engine->has_raised);
    try {
      PyEngine::wait_any(engines, requests, false);
    } catch (const nb::python_error& error) {
      const auto has_stopped = [](PyEngine* it) { return it->engine->stopped(); };
      if (std::ranges::none_of(engines, has_stopped) || !error.matches(support("PlaitError")))
        throw;
      for (size_t at = 0; at < engines.size(); ++at) engines[at]->has_raised = had_raised[at];
    }
  }
}

void bind_work(nb::module_& module) {
  nb::class_<Work> work(module, "Work", nb::is_generic(), nb::is_weak_referenceable(),
                        nb::is_final(),
                        "An asynchronous operation. It progresses unattended; leave its arrays "
                        "alone until it is done.");
  work.def_prop_ro("status", &Work::status,
                   "The Status of what a finished receive has taken, or else None.")
      .def_prop_ro("_must_finish", &Work::must_finish);
  for (PyMethodDef& each : kWorkMethods) {
    work.attr(each.ml_name) =
        checked(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(work.ptr()), &each));
  }
  work.attr("__module__") = "plait";
  module.def("wait_all", wait_all, "works"_a,
             "Wait for all these works, and return their results in order.");
  module.def("wait_any", Work::wait_any, "works"_a,
             "Wait until one of these works is done, and return the index of the first that is.");
}

}  // namespace plait
