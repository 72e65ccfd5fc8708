#include "python/py_engine.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include "python/gil.hpp"

namespace plait {
namespace {

// Up to this size a call takes less time than handing Python's lock to another thread.
constexpr size_t kBriefBytes = 128 << 10;

class Waiting {
 public:
  explicit Waiting(Request& request)
      : count_(is_main_thread() ? request.main_waiters : request.other_waiters) {
    request.is_observed = true;
    ++count_;
  }
  ~Waiting() { --count_; }

 private:
  static bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

  std::atomic<uint16_t>& count_;
};

}  // namespace

nb::object PyEngine::repeat(nb::handle self, const Arguments& arguments, bool background) {
  CachedCall* cached = cache.find(arguments);
  if (!cached) return nb::borrow(Py_NotImplemented);

  nb::object fresh;
  if (cached->output == Role::fresh) {
    PyArray_Descr* dtype = PyArray_DESCR(as_array(arguments.x));
    Py_INCREF(dtype);
    fresh = nb::steal(
        PyArray_Empty(int(cached->fresh_shape.size()), cached->fresh_shape.data(), dtype, 0));
    if (!fresh.is_valid()) {
      PyErr_Clear();  // Python tries again, and counts the call if it fails too
      return nb::borrow(Py_NotImplemented);
    }
  }
  const nb::handle arrays[] = {Py_None, arguments.x, arguments.out, fresh};
  const nb::handle input = arrays[size_t(cached->input)], output = arrays[size_t(cached->output)];
  const nb::handle result = arrays[size_t(cached->result)];
  if (background) return nb::make_tuple(run(self, cached->call, input, output, true), result);
  if (!cached->bytes) cached->bytes = checked_bytes(cached->call, input, output);
  Operation operation(*engine);
  prepare_call(operation, cached->call, input, output, *cached->bytes);
  finish_call(operation);
  return nb::borrow(result);
}

nb::object PyEngine::run(nb::handle self, nb::handle call, nb::handle input, nb::handle output,
                         bool background) {
  auto operation = std::make_unique<Operation>(*engine);
  prepare_call(*operation, call, input, output, checked_bytes(call, input, output));
  if (!background) {
    finish_call(*operation);
    return nb::none();
  }
  operation->kept_alive[1] = nb::borrow(input);
  operation->kept_alive[2] = nb::borrow(output);
  if (!engine->submit(operation->invocation)) refuse();
  return leave_running(self, std::move(operation));
}

nb::object PyEngine::exchange(nb::handle self, nb::list items, bool background) {
  auto operation = std::make_unique<Operation>(*engine);
  prepare_items(*operation, items);
  const auto& transfers = operation->transfers;
  if (background) {
    if (!engine->submit(operation->transfers)) refuse();
    return leave_running(self, std::move(operation));
  }
  finish_transfers(*operation);
  return nb::int_(transfers.empty() ? kAnyPeer : transfers.back().peer);
}

nb::object PyEngine::message(bool sends, PyObject* x, PyObject* peer, PyObject* tag) {
  Operation operation(*engine);
  operation.swap_storage(spare_);
  if (!plain_messages.add(operation, sends, x, peer, tag) || peer == Py_None) {
    return nb::borrow(Py_NotImplemented);
  }
  finish_transfers(operation);
  operation.swap_storage(spare_);
  return sends ? nb::none() : nb::borrow(peer);
}

nb::object PyEngine::batch(PyObject* items) {
  const bool is_listed = PyList_CheckExact(items) || PyTuple_CheckExact(items);
  if (!is_listed || size_t(Py_SIZE(items)) > PlainMessages::kMaxItems) {
    return nb::borrow(Py_NotImplemented);
  }
  Operation operation(*engine);
  operation.swap_storage(spare_);
  for (PyObject* item : std::span(PySequence_Fast_ITEMS(items), Py_SIZE(items))) {
    const bool sends = Py_IS_TYPE(item, PlainMessages::send_type);
    if (!(sends || Py_IS_TYPE(item, PlainMessages::receive_type)) || Py_SIZE(item) != 3 ||
        !plain_messages.add(operation, sends, PyTuple_GET_ITEM(item, 0), PyTuple_GET_ITEM(item, 1),
                            PyTuple_GET_ITEM(item, 2))) {
      return nb::borrow(Py_NotImplemented);
    }
  }
  finish_transfers(operation);
  operation.swap_storage(spare_);
  return nb::none();
}

std::array<size_t, 2> PyEngine::checked_bytes(nb::handle call, nb::handle input,
                                              nb::handle output) const {
  const std::array bytes{bytes_of(input).size(), bytes_of(output).size()};
  Executor::check(*nb::inst_ptr<Call>(call), engine->layout(), engine->rank(), engine->ranks(),
                  bytes);
  return bytes;
}

inline void PyEngine::prepare_call(Operation& operation, nb::handle call, nb::handle input,
                                   nb::handle output, std::array<size_t, 2> bytes) {
  const auto data_of = [](nb::handle array) {
    return array.is_none() ? nullptr : static_cast<std::byte*>(PyArray_DATA(as_array(array)));
  };
  ++collectives;
  operation.kept_alive[0] = nb::borrow(call);
  operation.bytes = std::max(bytes[0], bytes[1]);
  Invocation& invocation = operation.invocation;
  invocation.call = nb::inst_ptr<Call>(call);
  invocation.request = &operation.request;
  invocation.arrays = {data_of(input), data_of(output)};
  invocation.bytes = bytes;
  for (size_t side = 0; invocation.call->direct && side < 2; ++side) {
    invocation.heap_offsets[side] =
        bytes[side] ? engine->process().heap().offset_of(invocation.arrays[side], bytes[side])
                    : kNoArray;
  }
}

inline void PyEngine::finish_call(Operation& operation) {
  const bool is_started =
      operation.bytes <= kBriefBytes && engine->start_at_once(operation.invocation);
  if (!is_started && !engine->submit(operation.invocation)) refuse();
  if (!operation.request.done()) wait(operation, !is_started);
}

// An item is a Transfer of operands/p2p.py.
void PyEngine::prepare_items(Operation& operation, nb::list items) {
  for (nb::handle item : items) {
    const nb::object array = item.attr("array");
    const auto sends = nb::cast<bool>(item.attr("sends"));
    const auto peer = nb::cast<int64_t>(item.attr("peer"));
    const auto tag = nb::cast<int64_t>(item.attr("tag"));
    if (peer < (sends ? 0 : kAnyPeer) || peer >= int64_t(engine->ranks()) || array.is_none()) {
      throw nb::value_error("an item needs an array and a peer");
    }
    bytes_of(array);  // refuses all but a contiguous array
    const auto label = nb::cast<std::string>(item.attr("label"));
    Transfer& transfer = operation.add_transfer(sends, as_array(array), peer, tag);
    label.copy(transfer.envelope.contents.type.data(), sizeof(TypeLabel));
    if (repeats_messages && peer != kAnyPeer && size_t(peer) != engine->rank()) {
      plain_messages.allow(peer, reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(array))),
                           label);
    }
  }
}

void PyEngine::finish_transfers(Operation& operation) {
  const bool is_started = operation.bytes <= kBriefBytes &&
                          engine->start_at_once(operation.transfers, operation.request);
  if (!is_started && !engine->submit(operation.transfers)) refuse();
  if (!operation.request.done()) wait(operation, !is_started);
}

nb::object PyEngine::leave_running(nb::handle self, std::unique_ptr<Operation> operation) {
  operation->kept_alive[3] = nb::borrow(self);
  if (operation->bytes > kBriefBytes || !engine->spin(operation->request, false)) {
    engine->process().adopt(*engine);
  }
  return nb::cast(std::move(operation));
}

void PyEngine::wait(Operation& operation, bool spin_first) {
  Request& request = operation.request;
  if (request.done()) return;
  if (engine->stopped()) refuse();
  if (spin_first && operation.bytes <= kBriefBytes && engine->spin(request)) return;
  std::optional<Waiting> counted;  // from the first tick on, as counting takes system calls
  Backoff backoff = engine->backoff();
  try {
    while (true) {
      if (const WithoutGil released; engine->wait(request, backoff)) {
        if (operation.bytes <= kBriefBytes) engine->note_brief_wait(backoff);
        return;
      }
      if (!counted) counted.emplace(request);
      if (PyErr_CheckSignals() < 0) throw nb::python_error();
      watch(false);
    }
  } catch (const nb::python_error& error) {
    const auto name = nb::cast<std::string>(error.type().attr("__name__"));
    engine->stop("was interrupted by " + name);
    try {
      watch(true);  // tells ranks on other hosts
    } catch (const nb::python_error&) {
    }
    throw;
  }
}

void PyEngine::refuse() {
  watch(true);
  throw std::logic_error("the engine refused work, and the watch did not say why");
}

}  // namespace plait
