// Python objects in collectives and messages. They are pickled, so a rank runs what its peers send.
//
// A small object takes one exchange. Large buffers, such as those of NumPy arrays, stay outside the
// pickle and are sent from where they lie; operands/objects.py arranges that.
#include <cstring>

#include "python/collective.hpp"
#include "python/messages.hpp"
#include "python/pickling.hpp"

namespace plait {
namespace {

// What a collective's first call carries for each object: its size, and the pickle if that fits.
constexpr size_t kHeadBytes = 512, kLeastHeadBytes = 64, kAllHeadsBytes = 8 << 10;
constexpr int64_t kHasBuffers = -1;  // in place of the size

const DType& object_dtype() {
  static const DType& dtype = *new DType("object", 1);
  return dtype;
}

struct Pickle {
  explicit Pickle(PyObject* object) {
    stream = dump_around_buffers(object, buffers);
    if (stream.is_valid()) return;
    const nb::python_error error;
    buffers.reset();
    stream = support("dump_after_error")(nb::handle(object), error.value());
  }

  Piece bytes() const {
    return std::as_bytes(
        std::span(PyBytes_AS_STRING(stream.ptr()), PyBytes_GET_SIZE(stream.ptr())));
  }

  // The stream, and then the large buffers.
  nb::object parts() const {
    return support("parts_of")(stream, buffers.is_valid() ? buffers : nb::tuple());
  }

  void write_head(std::span<std::byte> head) const {
    const int64_t size = buffers.is_valid() ? kHasBuffers : int64_t(bytes().size());
    std::memcpy(head.data(), &size, sizeof size);
    if (size_t(size) <= head.size() - sizeof size)
      std::ranges::copy(bytes(), head.begin() + sizeof size);
  }

  nb::object stream, buffers;
};

int64_t size_in(std::span<const std::byte> head) {
  int64_t size;
  std::memcpy(&size, head.data(), sizeof size);
  return size;
}

bool is_whole(std::span<const std::byte> head) {
  return size_t(size_in(head)) <= head.size() - sizeof(int64_t);
}

nb::object load(const std::byte* data, size_t bytes) {
  static PyObject* const loads = support("loads").release().ptr();
  // Pickle copies all that it keeps out of its input.
  const nb::object view = checked(PyMemoryView_FromMemory(
      const_cast<char*>(reinterpret_cast<const char*>(data)), bytes, PyBUF_READ));
  return checked(PyObject_CallOneArg(loads, view.ptr()));
}

nb::object load_head(std::span<const std::byte> head) {
  return load(head.data() + sizeof(int64_t), size_in(head));
}

// For objects that do not fit in their heads. The function makes further calls, and returns a
// function that unpickles: what that raises is no reason to use up a sequence number.
nb::object send_the_rest(Caller& caller, const char* function, const auto&... arguments) {
  caller.owed = ~uint64_t{0};
  const nb::object unpickle = support(function)(caller.communicator, arguments...);
  caller.owed = 0;
  return unpickle();
}

// All ranks get all heads, as all must know whether further calls follow.
nb::object gather_objects(Caller& caller, PyObject* object, int32_t root) {
  const size_t rank = caller.engine.engine->rank(), ranks = caller.engine.engine->ranks();
  const size_t bytes =
      std::clamp(std::bit_floor(kAllHeadsBytes / ranks), kLeastHeadBytes, kHeadBytes / 2);
  const Pickle pickle(object);
  std::vector<std::byte> heads(ranks * bytes);
  const auto head = [&](size_t at) { return std::span(heads).subspan(at * bytes, bytes); };
  pickle.write_head(head(rank));
  // The call itself has no root, so ranks that differ in theirs must differ in its dtype.
  std::optional<DType> rooted;
  if (root >= 0) rooted.emplace("object for rank " + std::to_string(root), 1);
  run(caller,
      {.kind = OperationKind::all_gather,
       .dtype = rooted ? &*rooted : &object_dtype(),
       .counts = {bytes},
       .input = {head(rank).data(), bytes},
       .output = {heads.data(), heads.size()},
       .is_in_place = true},
      false, Py_None);
  nb::list results;
  for (size_t at = 0; at < ranks; ++at) {
    if (is_whole(head(at))) continue;
    caller.owes_call();
    for (size_t each = 0; each < ranks; ++each) results.append(size_in(head(each)));
    return send_the_rest(caller, "gather_large", pickle.parts(), results, root);
  }
  if (root >= 0 && size_t(root) != rank) return nb::none();
  for (size_t at = 0; at < ranks; ++at) results.append(load_head(head(at)));
  return results;
}

}  // namespace

nb::object broadcast_object(Caller& caller, const Arguments& arguments) {
  Collective call{.kind = OperationKind::broadcast,
                  .root = read_root(caller, arguments.root),
                  .dtype = &object_dtype(),
                  .counts = {kHeadBytes}};
  alignas(kCacheLine) std::array<std::byte, kHeadBytes> head{};
  std::optional<Pickle> pickle;
  if (size_t(call.root) == caller.engine.engine->rank())
    pickle.emplace(arguments.x).write_head(head);
  (pickle ? call.input : call.output) = {head.data(), head.size()};
  run(caller, call, false, Py_None);
  if (is_whole(head)) return pickle ? nb::borrow(arguments.x) : load_head(head);
  caller.owes_call();
  const nb::object result = send_the_rest(
      caller, "broadcast_large", pickle ? pickle->parts() : nb::none(), size_in(head), call.root);
  return pickle ? nb::borrow(arguments.x) : result;
}

nb::object gather_object(Caller& caller, const Arguments& arguments) {
  return gather_objects(caller, arguments.x, read_root(caller, arguments.root));
}

nb::object all_gather_object(Caller& caller, const Arguments& arguments) {
  return gather_objects(caller, arguments.x, -1);
}

nb::object send_object(Caller& caller, const Arguments& arguments) {
  auto transfer = read_address(caller, Transfer::Kind::send, arguments.peer, arguments.tag);
  return run(caller, is_true(arguments.async_op), Py_None, [&](Operation& operation) {
    if (!transfer) return;
    const Pickle pickle(arguments.x);
    Frame& envelope = transfer->envelope;
    envelope.item_bytes = 1;
    envelope.contents.type = object_dtype().label;
    if (pickle.buffers.is_valid()) {
      const nb::object pieces = support("message_pieces")(pickle.parts());
      transfer->scattered = std::make_unique<Scattered>();
      for (nb::handle piece : pieces)
        envelope.bytes += transfer->scattered->pieces.emplace_back(bytes_of(piece)).size();
      operation.keep(pieces);
    } else {
      transfer->data = const_cast<std::byte*>(pickle.bytes().data());
      envelope.bytes = pickle.bytes().size();
      operation.keep(pickle.stream);
    }
    add_transfer(caller, operation, std::move(*transfer));
  });
}

nb::object recv_object(Caller& caller, const Arguments& arguments) {
  auto transfer = read_address(caller, Transfer::Kind::receive, arguments.peer, arguments.tag);
  const auto fill = [&](Operation& operation) {
    if (!transfer) return;
    transfer->size = Transfer::Size::any;
    transfer->envelope.item_bytes = 1;
    transfer->envelope.contents.type = object_dtype().label;
    add_transfer(caller, operation, std::move(*transfer));
  };
  const auto finish = [tells_status =
                           is_true(arguments.status)](Operation& operation) -> nb::object {
    if (operation.transfers.empty())
      return tells_status ? nb::object(nb::make_tuple(nb::none(), nb::none())) : nb::none();
    const Transfer& done = operation.transfers[0];
    const size_t bytes = done.envelope.bytes;
    const nb::object object =
        is_in_pieces(done.data, bytes)
            ? support("load_message")(array_over_shared(done.allocated, bytes))
            : load(done.data, bytes);
    return tells_status ? nb::make_tuple(object, make_status(done.peer, done.envelope)) : object;
  };
  return run(caller, is_true(arguments.async_op), Py_None, fill, finish);
}

}  // namespace plait
