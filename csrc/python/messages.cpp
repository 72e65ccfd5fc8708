// Messages of arrays: send, recv, probe, and batches with their checks.
#include "python/messages.hpp"

#include <map>

namespace plait {
namespace {

using Kind = Transfer::Kind;

// The classes of a batch's items, which are tuples of an array, a peer and a tag.
PyTypeObject *send_type = nullptr, *receive_type = nullptr;

// A named tuple's own constructor is Python, and takes as long as a small exchange.
PyObject* make_item(PyObject* type, PyObject* const* given, size_t flags, PyObject* keywords) {
  const Py_ssize_t count = PyVectorcall_NARGS(flags);
  auto* const item_type = reinterpret_cast<PyTypeObject*>(type);
  if (!keywords && (count == 2 || count == 3)) {
    PyObject* const item = item_type->tp_alloc(item_type, 3);
    for (Py_ssize_t at = 0; item && at < 3; ++at) {
      PyTuple_SET_ITEM(item, at, at < count ? Py_NewRef(given[at]) : PyLong_FromLong(0));
    }
    return item;
  }
  return guarded([&] {
    nb::list positional;
    nb::dict named;
    for (Py_ssize_t at = 0; at < count; ++at) positional.append(nb::handle(given[at]));
    for (Py_ssize_t at = 0; keywords && at < PyTuple_GET_SIZE(keywords); ++at) {
      named[nb::handle(PyTuple_GET_ITEM(keywords, at))] = nb::handle(given[count + at]);
    }
    return checked(PyType_Type.tp_call(type, nb::tuple(positional).ptr(), named.ptr()));
  });
}

PyObject* any() {
  static PyObject* const object = support("ANY").release().ptr();
  return object;
}

Array attach_array(Transfer& transfer, Name name, PyObject* x) {
  Array array = transfer.sends() ? readable(name, x) : writable(name, x);
  Frame& envelope = transfer.envelope;
  envelope.item_bytes = array.dtype->bytes;
  envelope.bytes = array.bytes();
  envelope.contents.type = array.dtype->label;
  if (array.lengths().size() > 1) envelope.contents.shape = Shape::of(array.lengths());
  transfer.data = array.data();
  if (array.is_strided())
    transfer.scattered.reset(new Scattered{std::make_unique<Strided>(array.strided())});
  return array;
}

// What is received into may overlap nothing else. One sweep in order of address.
void check_overlaps(std::span<const Transfer> transfers,
                    std::span<const std::pair<Array, ptrdiff_t>> arrays) {
  const auto check = [&](size_t one, size_t other) {
    if ((transfers[one].sends() && transfers[other].sends()) ||
        !overlap(arrays[one].first, arrays[other].first))
      return;
    reject("{} overlaps {}; allowed: arrays that are received into share no memory with any other",
           Name("x", arrays[one].second).str(), Name("x", arrays[other].second).str());
  };
  constexpr size_t kFewItems = 8;
  if (arrays.size() <= kFewItems) {
    for (size_t one = 1; one < arrays.size(); ++one) {
      for (size_t other = 0; other < one; ++other) check(one, other);
    }
    return;
  }
  std::vector<std::pair<std::pair<std::byte*, std::byte*>, size_t>> spans;
  for (size_t at = 0; at < arrays.size(); ++at) spans.emplace_back(bounds(arrays[at].first), at);
  std::ranges::sort(spans);
  std::array<std::vector<std::pair<std::byte*, size_t>>, 2>
      open;  // receives and sends, with their ends
  for (const auto& [span, at] : spans) {
    const bool sends = transfers[at].sends();
    for (auto& earlier : std::span(open).first(sends ? 1 : 2)) {
      std::erase_if(earlier,
                    [start = span.first](const auto& entry) { return entry.first <= start; });
      for (const auto& entry : earlier) check(at, entry.second);
    }
    open[sends].emplace_back(span.second, at);
  }
}

// Messages to this rank itself must pair up within the batch.
void check_own(std::span<const Transfer> transfers, int64_t rank) {
  std::map<int64_t, std::array<std::vector<const Frame*>, 2>> own;  // receives and sends, by tag
  for (const Transfer& transfer : transfers) {
    if (transfer.takes_any_tag && (transfer.peer == rank || transfer.peer == kAnyPeer)) return;
    if (transfer.peer == rank)
      own[transfer.envelope.tag][transfer.sends()].push_back(&transfer.envelope);
  }
  for (const Transfer& transfer : transfers) {
    if (transfer.peer == kAnyPeer) own.erase(transfer.envelope.tag);
  }
  for (const auto& [tag, both] : own) {
    const auto& [receives, sends] = both;
    if (sends.size() != receives.size()) {
      reject(
          "items has {} sends to rank {} itself with tag {}, and {} such receives; allowed: "
          "equally many",
          sends.size(), rank, tag, receives.size());
    }
    for (size_t at = 0; at < sends.size(); ++at) {
      const Frame &sent = *sends[at], &expected = *receives[at];
      if (sent.bytes == expected.bytes && sent.contents.type == expected.contents.type) continue;
      support("refuse_own_message")(make_status(rank, sent), make_status(rank, expected));
    }
  }
}

nb::object as_sequence(PyObject* items) {
  if (PyTuple_CheckExact(items)) return nb::borrow(items);
  // A copy of a list, which reading a foreign array could change.
  const bool is_item =
      PyObject_TypeCheck(items, send_type) || PyObject_TypeCheck(items, receive_type);
  if (is_item || (!Py_TYPE(items)->tp_iter && !PySequence_Check(items))) {
    reject("items is of type {}; allowed: a list of Send and Recv",
           nb::handle(items).type().attr("__name__"));
  }
  return checked(PySequence_Tuple(items));
}

}  // namespace

void set_item_types(nb::type_object send, nb::type_object receive) {
  send_type = reinterpret_cast<PyTypeObject*>(send.release().ptr());
  receive_type = reinterpret_cast<PyTypeObject*>(receive.release().ptr());
  send_type->tp_vectorcall = receive_type->tp_vectorcall = make_item;
}

std::optional<Transfer> read_address(const Caller& caller, Kind kind, PyObject* peer, PyObject* tag,
                                     ptrdiff_t item) {
  std::optional<Transfer> transfer(std::in_place);
  const bool sends = (transfer->kind = kind) == Kind::send;
  transfer->takes_any_tag = !sends && tag == any();
  if (!transfer->takes_any_tag) {
    transfer->envelope.tag =
        read_integer({"tag", item}, tag, INT64_MIN, INT64_MAX, sends ? "" : ", or plait.ANY");
  }
  if (peer == Py_None) {
    transfer.reset();
  } else if (!sends && peer == any()) {
    transfer->peer = kAnyPeer;
  } else {
    transfer->peer = read_integer({"peer", item}, peer, 0, caller.engine.engine->ranks() - 1,
                                  sends ? ", or None" : ", plait.ANY or None");
  }
  return transfer;
}

void add_transfer(Caller& caller, Operation& operation, Transfer given) {
  PyEngine& engine = caller.engine;
  Transfer& transfer = operation.transfers.emplace_back(std::move(given));
  transfer.request = &operation.request;
  operation.bytes += transfer.envelope.bytes;
  if (transfer.peer != kAnyPeer) engine.connect(transfer.peer);
  if (engine.log.is_valid() && transfer.kind != Kind::probe) {
    engine.log.attr("transfer")(transfer.sends(), make_status(transfer.peer, transfer.envelope),
                                transfer.takes_any_tag);
  }
}

bool run_probe(Caller& caller, Operation& operation, bool blocks) {
  PyEngine& engine = caller.engine;
  if (blocks) engine.record(operation, Trace::Phase::call, caller.began);
  engine.start(operation, blocks);
  if (!blocks && !operation.request.done() && engine.engine->cancel(operation.transfers[0]))
    return false;
  if (!operation.request.done()) engine.wait(operation, false);
  if (blocks) engine.record_end(operation);
  return true;
}

nb::object send(Caller& caller, const Arguments& arguments) {
  auto transfer = read_address(caller, Kind::send, arguments.peer, arguments.tag);
  return run(caller, is_true(arguments.async_op), Py_None, [&](Operation& operation) {
    if (!transfer) return;
    operation.keep(attach_array(*transfer, "x", arguments.x).owner);
    add_transfer(caller, operation, std::move(*transfer));
  });
}

nb::object recv(Caller& caller, const Arguments& arguments) {
  auto transfer = read_address(caller, Kind::receive, arguments.peer, arguments.tag);
  const auto fill = [&](Operation& operation) {
    if (!transfer) return;
    if (is_true(arguments.up_to)) transfer->size = Transfer::Size::up_to;
    operation.keep(attach_array(*transfer, "x", arguments.x).owner);
    add_transfer(caller, operation, std::move(*transfer));
  };
  const auto finish = [tells_status =
                           is_true(arguments.status)](Operation& operation) -> nb::object {
    if (operation.transfers.empty()) return nb::none();
    const Transfer& done = operation.transfers[0];
    return tells_status ? make_status(done.peer, done.envelope) : nb::int_(done.peer);
  };
  return run(caller, is_true(arguments.async_op), Py_None, fill, finish);
}

nb::object probe(Caller& caller, const Arguments& arguments) {
  auto transfer = read_address(caller, Kind::probe, arguments.peer, arguments.tag);
  if (!transfer) return nb::none();
  const bool blocks = is_true(arguments.block);
  Operation operation(*caller.engine.engine);
  add_transfer(caller, operation, std::move(*transfer));
  if (!run_probe(caller, operation, blocks)) return nb::none();
  return make_status(operation.transfers[0].peer, operation.transfers[0].envelope);
}

nb::object batch_send_recv(Caller& caller, const Arguments& arguments) {
  const nb::object sequence = as_sequence(arguments.x);
  const std::span items(PySequence_Fast_ITEMS(sequence.ptr()), Py_SIZE(sequence.ptr()));
  const auto rank = int64_t(caller.engine.engine->rank());
  return run(caller, is_true(arguments.async_op), Py_None, [&](Operation& operation) {
    auto& transfers = operation.transfers;
    std::vector<std::pair<Array, ptrdiff_t>> arrays;
    transfers.reserve(items.size());
    arrays.reserve(items.size());
    for (ptrdiff_t at = 0; at < std::ssize(items); ++at) {
      PyObject* const item = items[at];
      const bool receives =
          Py_IS_TYPE(item, receive_type) ||
          (!Py_IS_TYPE(item, send_type) && PyObject_TypeCheck(item, receive_type));
      if ((!receives && !PyObject_TypeCheck(item, send_type)) || Py_SIZE(item) != 3) {
        reject("items[{}] is of type {}; allowed: plait.Send or plait.Recv", at,
               nb::handle(item).type().attr("__name__"));
      }
      auto transfer = read_address(caller, receives ? Kind::receive : Kind::send,
                                   PyTuple_GET_ITEM(item, 1), PyTuple_GET_ITEM(item, 2), at);
      if (!transfer) continue;
      arrays.emplace_back(attach_array(*transfer, {"x", at}, PyTuple_GET_ITEM(item, 0)), at);
      add_transfer(caller, operation, std::move(*transfer));
    }
    check_overlaps(transfers, arrays);
    for (auto& [array, _] : arrays) operation.keep(std::move(array.owner));
    if (!std::ranges::count(transfers, rank, &Transfer::peer)) return;
    check_own(transfers, rank);
    // With the receives posted first, a send to this rank itself needs no copy in between.
    std::ranges::stable_partition(transfers, std::not_fn(&Transfer::sends));
  });
}

}  // namespace plait
