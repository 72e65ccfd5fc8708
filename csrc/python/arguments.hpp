// One call of a method of the Communicator, and the functions that carry such calls out.
#pragma once

#include "python/py_engine.hpp"

namespace plait {

// The objects are borrowed. A method leaves at None those that it does not have.
struct Arguments {
  using Field = PyObject* Arguments::*;

  PyObject *x = Py_None, *out = Py_None, *op = Py_None, *root = Py_None, *algorithm = Py_None;
  PyObject *counts = Py_None, *recv_counts = Py_None, *peer = Py_None, *tag = Py_None;
  PyObject *up_to = Py_None, *status = Py_None, *block = Py_None, *async_op = Py_None;
};

// Each field under the names of the parameters that fill it.
constexpr std::pair<const char*, Arguments::Field> kArgumentFields[] = {
    {"x", &Arguments::x},
    {"obj", &Arguments::x},
    {"items", &Arguments::x},
    {"out", &Arguments::out},
    {"op", &Arguments::op},
    {"root", &Arguments::root},
    {"algorithm", &Arguments::algorithm},
    {"counts", &Arguments::counts},
    {"send_counts", &Arguments::counts},
    {"recv_counts", &Arguments::recv_counts},
    {"peer", &Arguments::peer},
    {"tag", &Arguments::tag},
    {"up_to", &Arguments::up_to},
    {"status", &Arguments::status},
    {"block", &Arguments::block},
    {"async_op", &Arguments::async_op},
};

struct Caller {
  // The method is about to make a collective call that its peers make whatever happens here. If it
  // raises before that has a sequence number, one is used up.
  void owes_call() { owed = engine.collectives + 1; }

  nb::handle communicator, engine_object;
  PyEngine& engine;
  uint64_t owed = 0;
  uint64_t began = 0;  // for the trace
};

// In fast_call.cpp.
nb::object engine_of(PyObject* communicator);
void use_up_number(const Caller& caller, const char* operation);

// Returns `body(caller)`, or null with an error set.
PyObject* call_method(PyObject* communicator, const char* operation, bool is_collective,
                      auto body) {
  const nb::object engine = engine_of(communicator);
  if (!engine.is_valid()) return nullptr;
  Caller caller{communicator, engine, *nb::inst_ptr<PyEngine>(engine)};
  if (is_collective) caller.owes_call();
  if (caller.engine.trace) caller.began = Trace::ticks();
  PyObject* const result = guarded([&] { return body(caller); });
  if (!result && caller.engine.collectives < caller.owed && !caller.engine.engine->stopped()) {
    use_up_number(caller, operation);
  }
  return result;
}

using Method = nb::object(Caller& caller, const Arguments& arguments);

// In collectives.cpp, objects.cpp and messages.cpp.
Method all_reduce, reduce, broadcast, all_gather, gather, reduce_scatter, scatter, all_to_all,
    barrier, scan, exscan;
Method broadcast_object, gather_object, all_gather_object, send_object, recv_object;
Method send, recv, probe, batch_send_recv;

void set_item_types(nb::type_object send, nb::type_object receive);

}  // namespace plait
