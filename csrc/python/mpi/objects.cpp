// MPI's collectives on Python objects, which are pickled by MPI.pickle.
//
// A proved plan carries a *head* for each object: its size, and its pickle if that fits. A longer
// pickle follows in a second call or a message.
#include <cstring>
#include <map>

#include "python/mpi/context.hpp"
#include "python/pickling.hpp"

namespace plait::mpi {
namespace {

constexpr size_t kBroadcastHeadBytes = 512, kMostHeadBytes = 256, kLeastHeadBytes = 64;
constexpr size_t kAllHeadsBytes = 8 << 10;
// In place of a size, for the numbers that programs reduce most. They need no pickle.
enum : int64_t { kFloat = -1, kInt = -2, kFloat64 = -3 };

// Its pickle. Programs often send None only for the sake of the tag.
constexpr std::string_view kNone = "\x80\x05N.";

struct {
  PyObject *dumps, *loads, *protocol;
  bool is_standard;
} pickler;

const DType& label_for(const char* purpose) {
  static auto& known = *new std::map<std::string, DType, std::less<>>;
  const auto found = known.find(purpose);
  return (found != known.end() ? found : known.try_emplace(purpose, purpose, 1).first)->second;
}

class Heads {
 public:
  Heads(size_t count, size_t bytes) : bytes_(bytes), memory_(count * bytes) {}
  static size_t bytes_among(size_t ranks) {
    return std::clamp(std::bit_floor(kAllHeadsBytes / ranks), kLeastHeadBytes, kMostHeadBytes);
  }

  size_t count() const { return memory_.size() / bytes_; }
  Buffer all() const { return Buffer::of_bytes({}, memory_.data(), bytes_, count()); }
  bool is_whole(size_t at) const { return size(at) <= int64_t(bytes_ - sizeof(int64_t)); }
  bool are_whole() const {
    size_t at = 0;
    while (at < count() && is_whole(at)) ++at;
    return at == count();
  }
  int64_t size(size_t at) const { return read<int64_t>(at * bytes_); }

  // What did not fit, as `dump` gave it or as an array.
  nb::object& rest(size_t at) {
    rests_.resize(count());
    return rests_[at];
  }

  void put(size_t at, PyObject* object) {
    if (pickler.is_standard && put_number(at * bytes_, object)) return;
    nb::object pickle = dump(object, true);
    const int64_t size = buffer_of(pickle).bytes();
    write(at * bytes_, size);
    if (!is_whole(at)) return void(rest(at) = std::move(pickle));
    std::memcpy(&memory_[at * bytes_ + sizeof size], PyBytes_AS_STRING(pickle.ptr()), size);
  }

  nb::object get(size_t at) {
    const size_t value = at * bytes_ + sizeof(int64_t);
    if (size(at) == kFloat) return nb::float_(read<double>(value));
    if (size(at) == kInt) return nb::int_(read<int64_t>(value));
    if (size(at) == kFloat64) {
      static PyArray_Descr* const dtype = PyArray_DescrFromType(NPY_DOUBLE);
      return checked(PyArray_Scalar(&memory_[value], dtype, nullptr));
    }
    if (is_whole(at)) return load(&memory_[value], size(at));
    return load(std::exchange(rest(at), {}));
  }

  nb::object get_all() {
    nb::list objects;
    for (size_t at = 0; at < count(); ++at) objects.append(get(at));
    return objects;
  }

  void put_all(PyObject* given) {
    const nb::object objects = given == Py_None ? nb::object() : checked(PySequence_Tuple(given));
    if (objects.is_valid() && nb::len(objects) != count()) {
      refuse(PyExc_ValueError, "expecting {} items, got {}", count(), nb::len(objects));
    }
    for (size_t at = 0; at < count(); ++at) {
      put(at, objects.is_valid() ? PyTuple_GET_ITEM(objects.ptr(), at) : Py_None);
    }
  }

 private:
  template <class T>
  T read(size_t offset) const {
    T value;
    std::memcpy(&value, &memory_[offset], sizeof value);
    return value;
  }
  void write(size_t offset, auto value) { std::memcpy(&memory_[offset], &value, sizeof value); }

  bool put_number(size_t offset, PyObject* object) {
    if (PyFloat_CheckExact(object) || Py_IS_TYPE(object, &PyDoubleArrType_Type)) {
      write(offset, PyFloat_CheckExact(object) ? kFloat : kFloat64);
      write(offset + sizeof(int64_t), PyFloat_AS_DOUBLE(object));
      return true;
    }
    int overflow = !PyLong_CheckExact(object);
    if (!overflow) write(offset + sizeof(int64_t), PyLong_AsLongLongAndOverflow(object, &overflow));
    if (!overflow) write(offset, kInt);
    return !overflow;
  }

  size_t bytes_;
  std::vector<std::byte> memory_;
  std::vector<nb::object> rests_;
};

void move_heads(Caller& caller, OperationKind kind, int32_t root, const Buffer& input,
                const Buffer& output, const DType* label = nullptr) {
  static const DType& kObject = label_for("object");
  move(caller, kind, root, input, output, false, label ? label : &kObject);
}

Heads all_gather_heads(Caller& caller, PyObject* object, const DType* label = nullptr) {
  Heads heads(caller.ranks, Heads::bytes_among(caller.ranks));
  heads.put(caller.rank, object);
  const Buffer all = heads.all();
  move_heads(caller, OperationKind::all_gather, -1, all.only(caller.rank), all, label);
  return heads;
}

nb::object room_for(size_t bytes) {
  const npy_intp length = bytes;
  return checked(PyArray_SimpleNew(1, &length, NPY_UINT8));  // NumPy's memory may be in huge pages
}

}  // namespace

void set_pickle(nb::object dumps, nb::object loads, nb::object protocol, bool is_standard) {
  // The former ones are kept, as another thread may be calling them.
  pickler = {dumps.release().ptr(), loads.release().ptr(), protocol.release().ptr(), is_standard};
}

nb::object dump(PyObject* object, bool may_borrow) {
  static const nb::handle none = nb::bytes(kNone.data(), kNone.size()).release();
  if (object == Py_None && pickler.is_standard) return nb::borrow(none);
  if (may_borrow && pickler.is_standard) {
    nb::object buffers, stream = checked(dump_around_buffers(object, buffers).release().ptr());
    return buffers.is_valid() ? hook("in_parts")(stream, buffers) : stream;
  }
  PyObject* const arguments[] = {object, pickler.protocol};
  nb::object pickle = checked(
      PyObject_Vectorcall(pickler.dumps, arguments, pickler.protocol == Py_None ? 1 : 2, nullptr));
  return PyBytes_Check(pickle.ptr()) ? pickle : checked(PyBytes_FromObject(pickle.ptr()));
}

Buffer buffer_of(nb::object pickle) {
  if (PyBytes_Check(pickle.ptr())) {
    const char* const data = PyBytes_AS_STRING(pickle.ptr());
    const size_t size = PyBytes_GET_SIZE(pickle.ptr());
    return Buffer::of_bytes(std::move(pickle), data, size);
  }
  if (PyArray_Check(pickle.ptr())) {
    return Buffer::of_bytes(pickle, bytes_of(pickle).data(), bytes_of(pickle).size());
  }
  Buffer buffer(pickle.ptr(), false);
  buffer.owner = std::move(pickle);
  return buffer;
}

nb::object load(const std::byte* data, size_t bytes) {
  char* const text = const_cast<char*>(reinterpret_cast<const char*>(data));
  if (pickler.is_standard && std::string_view(text, bytes) == kNone) return nb::none();
  // Only the standard one is known to keep no reference to its input. A few bytes are quicker to
  // copy.
  const bool lends = pickler.is_standard && bytes > kBroadcastHeadBytes;
  const nb::object input = checked(lends ? PyMemoryView_FromMemory(text, bytes, PyBUF_READ)
                                         : PyBytes_FromStringAndSize(text, bytes));
  return checked(PyObject_CallOneArg(pickler.loads, input.ptr()));
}

nb::object load(nb::object pickle) {
  if (!PyArray_Check(pickle.ptr())) {
    const Buffer own = buffer_of(pickle);
    if (PyBytes_Check(pickle.ptr())) return load(own[0].start(), own.bytes());
    own.gather(bytes_of(pickle = room_for(own.bytes())).data());
  }
  const auto bytes = bytes_of(pickle);
  return pickler.is_standard && is_in_pieces(bytes.data(), bytes.size())
             ? support("load_message")(pickle)
             : load(bytes.data(), bytes.size());
}

nb::object broadcast_object(Caller& caller, Object object, Object given_root) {
  const int32_t root = read_root(caller, given_root);
  const bool is_root = size_t(root) == caller.rank;
  const auto broadcast = [&](const Buffer& buffer) {
    move_heads(caller, OperationKind::broadcast, root, is_root ? buffer : Buffer(),
               is_root ? Buffer() : buffer);
  };
  Heads heads(1, kBroadcastHeadBytes);
  if (is_root) heads.put(0, object);
  broadcast(heads.all());
  if (!heads.is_whole(0)) {
    if (!is_root) heads.rest(0) = room_for(heads.size(0));
    broadcast(buffer_of(heads.rest(0)));
  }
  return heads.get(0);  // the root, too, gets a copy
}

nb::object gather_object(Caller& caller, Object object, Object given_root) {
  const int32_t root = read_root(caller, given_root);
  const bool is_root = size_t(root) == caller.rank;
  const size_t own = is_root ? root : 0;
  Heads heads(is_root ? caller.ranks : 1, Heads::bytes_among(caller.ranks));
  heads.put(own, object);
  move_heads(caller, OperationKind::gather, root, heads.all().only(own),
             is_root ? heads.all() : Buffer());
  if (!is_root)
    return heads.is_whole(0) ? nb::none() : send_bytes(caller, heads.rest(0), root, false);
  for (size_t peer = 0; peer < caller.ranks; ++peer) {
    if (peer != own && !heads.is_whole(peer)) heads.rest(peer) = receive_bytes(caller, peer);
  }
  return heads.get_all();
}

nb::object scatter_object(Caller& caller, Object objects, Object given_root) {
  const int32_t root = read_root(caller, given_root);
  const bool is_root = size_t(root) == caller.rank;
  const size_t own = is_root ? root : 0;
  Heads heads(is_root ? caller.ranks : 1, Heads::bytes_among(caller.ranks));
  if (is_root) heads.put_all(objects);
  move_heads(caller, OperationKind::scatter, root, is_root ? heads.all() : Buffer(),
             heads.all().only(own));
  if (!is_root && !heads.is_whole(0)) heads.rest(0) = receive_bytes(caller, root);
  for (size_t peer = 0; is_root && peer < caller.ranks; ++peer) {
    if (peer != own && !heads.is_whole(peer))
      send_bytes(caller, std::move(heads.rest(peer)), peer, false);
  }
  return heads.get(own);
}

nb::object all_gather_object(Caller& caller, Object object) {
  Heads heads = all_gather_heads(caller, object);
  if (heads.are_whole()) return heads.get_all();
  const nb::object own = heads.is_whole(caller.rank) ? nb::bytes("") : heads.rest(caller.rank);
  // Each has memory of its own, which may become that of its arrays.
  std::vector<Block> blocks;
  for (size_t at = 0; at < caller.ranks; ++at) {
    blocks.push_back(
        buffer_of(heads.rest(at) = room_for(heads.is_whole(at) ? 0 : heads.size(at)))[0]);
  }
  move_heads(caller, OperationKind::all_gather, -1, buffer_of(own),
             Buffer::of_blocks(std::move(blocks)));
  return heads.get_all();
}

nb::object all_to_all_object(Caller& caller, Object objects) {
  const size_t bytes = Heads::bytes_among(caller.ranks);
  Heads sent(caller.ranks, bytes), received(caller.ranks, bytes);
  sent.put_all(objects);
  move_heads(caller, OperationKind::all_to_all, -1, sent.all(), received.all());
  std::vector<nb::object> sends;
  for (size_t peer = 0; peer < caller.ranks; ++peer) {
    if (peer != caller.rank && !sent.is_whole(peer))
      sends.push_back(send_bytes(caller, sent.rest(peer), peer, true));
  }
  for (size_t peer = 0; peer < caller.ranks; ++peer) {
    if (received.is_whole(peer)) continue;
    received.rest(peer) = peer == caller.rank ? sent.rest(peer) : receive_bytes(caller, peer);
  }
  for (const nb::object& work : sends) work.attr("wait")();
  return received.get_all();
}

nb::object all_gather_small(Caller& caller, Object object, Object purpose) {
  Heads heads = all_gather_heads(caller, object, &label_for(nb::str(purpose).c_str()));
  return heads.are_whole() ? heads.get_all() : nb::none();
}

nb::object announce_reduce(Caller& caller, Object given_root) {
  static const DType& kLabel = label_for("object to reduce");
  const int32_t root = read_root(caller, given_root);
  const Buffer output =
      size_t(root) == caller.rank ? Buffer::of_bytes({}, nullptr, 0, caller.ranks) : Buffer();
  move_heads(caller, OperationKind::gather, root, Buffer::of_bytes({}, nullptr, 0), output,
             &kLabel);
  return nb::int_(root);
}

}  // namespace plait::mpi
