#include "python/mpi/buffers.hpp"

#include "kernels/kernels.hpp"
#include "python/arrays.hpp"

namespace plait::mpi {
namespace {

// Far above any memory, and so low that no sum of a call's sizes overflows.
constexpr int64_t kMostBytes = int64_t{1} << 52;

bool is_sequence(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

const Datatype& datatype_in(nb::handle state) { return *nb::inst_ptr<Datatype>(state); }

// For a typecode or a buffer's format. These are predefined, and so are never freed.
const Datatype* named(nb::handle code) {
  static const nb::handle look_up = hook("datatype_for").release();
  return &datatype_in(checked(PyObject_CallOneArg(look_up.ptr(), code.ptr())));
}

const Datatype* raw_bytes() {
  static const Datatype* const type = named(nb::str("raw"));
  return type;
}

const Datatype* of_dtype(PyArray_Descr* dtype) {
  static std::array<const Datatype*, NPY_NTYPES_LEGACY> known{};
  const bool is_number = PyTypeNum_ISNUMBER(dtype->type_num) && PyArray_ISNBO(dtype->byteorder);
  if (is_number && known[dtype->type_num]) return known[dtype->type_num];
  const Datatype* type = named(hook("typecode_of")(nb::handle(reinterpret_cast<PyObject*>(dtype))));
  return is_number ? known[dtype->type_num] = type : type;
}

// Null unless it is a Datatype or a typecode.
const Datatype* as_datatype(PyObject* given) {
  static const nb::handle kind = hook("Datatype").release();
  if (PyUnicode_Check(given)) return named(given);
  if (PyLong_CheckExact(given) || PyList_CheckExact(given)) return nullptr;
  const nb::object state = state_of(given, kind);
  return state.is_valid() ? &datatype_in(state) : nullptr;
}

const Datatype* read_datatype(PyObject* given) {
  if (const Datatype* type = as_datatype(given)) return type;
  refuse(PyExc_TypeError, "message: the datatype is {!r}; allowed: a Datatype or a typecode",
         nb::handle(given));
}

int64_t scaled(int64_t items, int64_t size) {
  int64_t bytes;
  if (__builtin_mul_overflow(items, size, &bytes) || bytes > kMostBytes || bytes < -kMostBytes) {
    fail("ERR_COUNT", "{} items of {} bytes are more than any buffer holds", items, size);
  }
  return bytes;
}

size_t read_count(PyObject* given) {
  const int64_t count = integer(given);
  if (count < 0) refuse(PyExc_ValueError, "message: the count is {}; allowed: 0 or more", count);
  return count;
}

// A sequence with an item for each block, which a caller's __index__ cannot change.
nb::object per_block(const char* name, PyObject* given, size_t blocks) {
  nb::object items = checked(PySequence_Tuple(given));
  if (size_t(Py_SIZE(items.ptr())) != blocks) {
    refuse(PyExc_ValueError, "message: there are {} {}; allowed: {}, one for each peer",
           Py_SIZE(items.ptr()), name, blocks);
  }
  return items;
}

// Calls `take(block, number)` for each of a sequence. Returns false for a single number.
bool read_numbers(const char* name, PyObject* given, size_t blocks, auto take) {
  if (PyList_CheckExact(given) && size_t(Py_SIZE(given)) == blocks) {
    size_t at = 0;
    for (; at < blocks && PyLong_CheckExact(PyList_GET_ITEM(given, at)); ++at) {
      take(at, integer(PyList_GET_ITEM(given, at)));
    }
    if (at == blocks) return true;
  }
  if (PyArray_Check(given) ? PyArray_NDIM(as_array(given)) == 0 : PyIndex_Check(given))
    return false;
  const nb::object listed =
      PyArray_Check(given) ? checked(PyArray_ToList(as_array(given))) : nb::borrow(given);
  const nb::object items = per_block(name, listed.ptr(), blocks);
  for (size_t at = 0; at < blocks; ++at) take(at, integer(PyTuple_GET_ITEM(items.ptr(), at)));
  return true;
}

void set_count(Block& block, int64_t count) {
  if (count < 0) fail("ERR_COUNT", "a count is {}; allowed: 0 or more", count);
  block.count = count;
}

}  // namespace

// Those that are not given are None.
struct Buffer::Fields {
  Fields(PyObject* spec, Form form) : memory(spec) {
    if (!is_sequence(spec)) {
      if (form == Form::w) refuse(PyExc_TypeError, "message: allowed here: a list or a tuple");
      return;
    }
    const Py_ssize_t length = Py_SIZE(spec);
    if (length < 2 || length > 4) {
      refuse(PyExc_ValueError, "message: it has {} items; allowed: 2 to 4", length);
    }
    PyObject* const* const items = PySequence_Fast_ITEMS(spec);
    memory = items[0];
    if (length == 2 && form != Form::w && !(type = as_datatype(items[1]))) {
      counts = items[1];
    } else {
      types = items[length - 1];
    }
    if (length > 2) counts = items[1];
    if (length == 4) displacements = items[2];
    if (form != Form::w && !type && types != Py_None) type = read_datatype(types);
    const bool may_be_pair = form == Form::v ? PyTuple_Check(counts) : is_sequence(counts);
    if (length < 4 && may_be_pair && Py_SIZE(counts) == 2) {
      displacements = PySequence_Fast_ITEMS(counts)[1];
      counts = PySequence_Fast_ITEMS(counts)[0];
    }
  }

  PyObject *memory, *counts = Py_None, *displacements = Py_None, *types = Py_None;
  const Datatype* type = nullptr;
};

bool is_in_place(PyObject* spec) {
  static const nb::handle in_place = hook("IN_PLACE").release();
  return spec == Py_None || spec == in_place.ptr();
}

Buffer::Buffer(PyObject* spec, bool is_written, size_t blocks, Form form) : blocks_(blocks) {
  const Fields fields(spec, form);
  const Datatype* const own_type =
      read_memory(fields.memory, is_written, !fields.type && form != Form::w);
  first_.type = fields.type ? fields.type : own_type;
  if (form == Form::equal) {
    read_equal(fields, *first_.type);
    check({first_.address, size_t(scaled(first_.count, blocks)), first_.type});
    return;
  }
  table_.resize(blocks);
  form == Form::v ? read_v(fields, *first_.type) : read_w(fields);
  for (const Block& block : table_) check(block);
}

Buffer Buffer::of_bytes(nb::object owner, const void* data, size_t each, size_t blocks) {
  Buffer buffer(std::move(owner), {intptr_t(data), each, raw_bytes()});
  buffer.blocks_ = blocks;
  return buffer;
}

Buffer Buffer::of_blocks(std::vector<Block> blocks) {
  Buffer buffer;
  buffer.blocks_ = blocks.size(), buffer.table_ = std::move(blocks);
  return buffer;
}

const Datatype* Buffer::read_memory(PyObject* object, bool is_written, bool infers_type) {
  static const nb::handle bottom = hook("BOTTOM").release();
  if (PyArray_Check(object)) {
    PyArrayObject* const array = as_array(object);
    if (!PyArray_ISONESEGMENT(array)) refuse(PyExc_ValueError, "ndarray is not contiguous");
    if (is_written && !PyArray_ISWRITEABLE(array)) {
      refuse(PyExc_ValueError, "buffer source array is read-only");
    }
    if (PyDataType_REFCHK(PyArray_DESCR(array))) {
      refuse(PyExc_TypeError, "the array holds Python objects; allowed: the lowercase methods");
    }
    const auto bytes = bytes_of_contiguous(array);
    owner = nb::borrow(object), address_ = intptr_t(bytes.data()), room_ = bytes.size();
    return infers_type ? of_dtype(PyArray_DESCR(array)) : raw_bytes();
  }
  is_none_ = object == Py_None, is_bottom_ = object == bottom.ptr();
  if (is_none_ || is_bottom_) return raw_bytes();
  if (PyObject_CheckBuffer(object)) {
    owner = checked(PyMemoryView_FromObject(object));
    const Py_buffer* const view = PyMemoryView_GET_BUFFER(owner.ptr());
    if (!PyBuffer_IsContiguous(view, 'A'))
      refuse(PyExc_BufferError, "the buffer is not contiguous");
    if (is_written && view->readonly) refuse(PyExc_BufferError, "the buffer is not writable");
    address_ = intptr_t(view->buf), room_ = view->len;
    const bool is_raw = !infers_type || std::string_view(view->format) == "B";
    return is_raw ? raw_bytes() : named(nb::str(view->format));
  }
  if (const auto tensor = plain_tensor(object); tensor && !tensor->is_strided()) {
    owner = tensor->owner, address_ = intptr_t(tensor->data()), room_ = tensor->bytes();
    return infers_type ? of_dtype(reinterpret_cast<PyArray_Descr*>(tensor->dtype->object))
                       : raw_bytes();
  }
  owner = hook("find_memory")(nb::handle(object), is_written);
  address_ = nb::cast<intptr_t>(owner.attr("address"));
  room_ = nb::cast<size_t>(owner.attr("nbytes"));
  return infers_type ? named(owner.attr("typecode")) : raw_bytes();
}

size_t Buffer::items_in(size_t bytes, const Datatype& type) const {
  if (!bytes) return 0;
  if (type.extent <= 0 || bytes % type.extent) {
    refuse(PyExc_ValueError,
           "message: cannot infer the count, as the buffer has {} bytes and the datatype's extent "
           "is {}",
           bytes, type.extent);
  }
  return bytes / type.extent;
}

void Buffer::read_equal(const Fields& fields, const Datatype& type) {
  size_t offset = 0;
  if (fields.displacements != Py_None) {
    const int64_t items = integer(fields.displacements);
    offset = scaled(items, type.extent);
    if (items && (items < 0 || type.extent <= 0 || (offset > room_ && !is_bottom_))) {
      refuse(PyExc_ValueError,
             "message: the displacement is {} items of extent {}; allowed: one within the "
             "buffer's {} bytes",
             items, type.extent, room_);
    }
  }
  first_.address = address_ + offset;
  if (fields.counts != Py_None) return void(first_.count = read_count(fields.counts));
  first_.count = items_in(room_ - std::min(offset, room_), type);
  if (blocks_ < 2) return;
  if (first_.count % blocks_) {
    refuse(PyExc_ValueError,
           "message: cannot infer the count, as {} items do not make {} equal "
           "blocks",
           first_.count, blocks_);
  }
  first_.count /= blocks_;
}

void Buffer::read_v(const Fields& fields, const Datatype& type) {
  if (fields.counts == Py_None) {
    const size_t items = items_in(room_, type);
    for (size_t at = 0; at < blocks_; ++at) {
      table_[at].count = items / blocks_ + (at < items % blocks_);
    }
  } else if (!read_numbers("counts", fields.counts, blocks_,
                           [&](size_t at, int64_t count) { set_count(table_[at], count); })) {
    for (Block& block : table_) set_count(block, integer(fields.counts));
  }
  const auto place = [&](size_t at, int64_t items) {
    table_[at].address = address_ + scaled(items, type.extent), table_[at].type = &type;
  };
  if (fields.displacements == Py_None) {
    for (size_t at = 0, items = 0; at < blocks_; items += table_[at++].count) place(at, items);
  } else if (!read_numbers("displacements", fields.displacements, blocks_, place)) {
    for (size_t at = 0; at < blocks_; ++at) place(at, scaled(at, integer(fields.displacements)));
  }
}

void Buffer::read_w(const Fields& fields) {
  if (is_bottom_ && (fields.counts == Py_None || fields.displacements == Py_None)) {
    refuse(PyExc_ValueError, "message: BOTTOM needs counts and displacements");
  }
  const nb::object types = per_block("datatypes", fields.types, blocks_);
  intptr_t address = address_;
  for (Block& block : table_) block.count = 1;
  if (fields.counts != Py_None &&
      !read_numbers("counts", fields.counts, blocks_,
                    [&](size_t at, int64_t count) { set_count(table_[at], count); })) {
    for (Block& block : table_) set_count(block, integer(fields.counts));
  }
  for (size_t at = 0; at < blocks_; ++at) {
    Block& block = table_[at];
    block.type = read_datatype(PyTuple_GET_ITEM(types.ptr(), at));
    block.address = std::exchange(address, address + scaled(block.count, block.type->extent));
  }
  const auto place = [&](size_t at, int64_t bytes) {
    table_[at].address = address_ + scaled(bytes, 1);
  };
  if (fields.displacements != Py_None &&
      !read_numbers("displacements", fields.displacements, blocks_, place)) {
    refuse(PyExc_TypeError, "message: allowed here: a displacement for each peer");
  }
}

// MPI would read or write past the buffer's end.
void Buffer::check(const Block& block) const {
  const Datatype& type = *block.type;
  if (!type.is_committed) {
    fail("ERR_TYPE", type.is_null ? "the datatype is null, or has been freed"
                                  : "the datatype has not been committed");
  }
  if (!block.count) return;
  if (is_none_)
    refuse(PyExc_ValueError, "message: the buffer is None, but the count is {}", block.count);
  if (!scaled(block.count, type.size) || is_bottom_) return;
  const intptr_t last = scaled(block.count - 1, type.extent);
  const intptr_t low = block.address + type.true_lb + std::min<intptr_t>(last, 0);
  const intptr_t high = block.address + type.true_ub + std::max<intptr_t>(last, 0);
  if (low >= address_ && high <= address_ + intptr_t(room_)) return;
  // A view is often given only for its address, such as that of a column's first element.
  PyObject* const base = PyArray_Check(owner.ptr()) ? PyArray_BASE(as_array(owner)) : nullptr;
  if (base && PyArray_Check(base) && PyArray_ISONESEGMENT(as_array(base))) {
    const auto whole = bytes_of_contiguous(as_array(base));
    if (low >= intptr_t(whole.data()) && high <= intptr_t(whole.data() + whole.size())) return;
  }
  if (is_true(hook("encloses")(owner, low, high).ptr())) return;
  fail("ERR_BUFFER", "count {} of this datatype covers bytes {} to {} of a buffer of {} bytes",
       block.count, low - address_, high - address_ - 1, room_);
}

size_t Buffer::bytes() const {
  size_t total = table_.empty() && blocks_ ? blocks_ * first_.bytes() : 0;
  for (const Block& block : table_) total += block.bytes();
  return total;
}

const DType* Buffer::signature() const {
  const Datatype* found = table_.empty() && blocks_ ? first_.type : nullptr;
  for (const Block& block : table_) {
    if (!block.bytes()) continue;
    if (found && found->signature != block.type->signature) return nullptr;
    found = block.type;
  }
  return found ? found->signature : nullptr;
}

std::optional<std::byte*> Buffer::contiguous_start() const {
  if (!blocks_) return nullptr;
  if (table_.empty()) {
    const Block whole{first_.address, blocks_ * first_.count, first_.type};
    return whole.is_contiguous() ? std::optional(whole.start()) : std::nullopt;
  }
  std::byte *start = nullptr, *end = nullptr;
  for (const Block& block : table_) {
    if (!block.bytes()) continue;
    if (!block.is_contiguous() || (end && block.start() != end)) return std::nullopt;
    if (!start) start = block.start();
    end = block.start() + block.bytes();
  }
  return start;
}

std::unique_ptr<TypeMap> Buffer::type_map() const {
  auto map = std::make_unique<TypeMap>();
  if (table_.empty()) {
    map->add(first_.address, blocks_ * first_.count, first_.type->extent, first_.type->map);
  }
  for (const auto& [address, count, type] : table_)
    map->add(address, count, type->extent, type->map);
  return map;
}

void Buffer::pad() {
  if (!first_.type->padded) return;
  first_.type = first_.type->padded;
  check({first_.address, blocks_ * first_.count, first_.type});
}

void Buffer::split(std::span<const uint64_t> counts) {
  blocks_ = counts.size();
  for (intptr_t address = first_.address; const uint64_t count : counts) {
    table_.push_back({address, count, first_.type});
    address += intptr_t(count) * first_.type->extent;
  }
}

void Buffer::gather(std::byte* to) const {
  const auto start = contiguous_start();
  start ? copy_bytes(to, *start, bytes()) : type_map()->gather(0, bytes(), to);
}

void Buffer::scatter(const std::byte* from, size_t bytes) const {
  const auto start = contiguous_start();
  start ? copy_bytes(*start, from, bytes) : type_map()->scatter(0, bytes, from);
}

}  // namespace plait::mpi
