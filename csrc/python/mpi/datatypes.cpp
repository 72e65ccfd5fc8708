// The Python classes for datatypes and memory, and the calls on buffers that need no communicator.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <map>

#include "python/mpi/context.hpp"

namespace plait::mpi {
namespace {

using namespace nb::literals;

// Calls compare these by address, so there is one for each name, which is never freed.
DType& interned(const std::string& name, size_t bytes) {
  static auto& known = *new std::map<std::pair<std::string, size_t>, DType>;
  return known.try_emplace({name, bytes}, name, bytes).first->second;
}

void define(nb::pointer_and_handle<Datatype> self, std::shared_ptr<const TypeMap> map,
            intptr_t extent, intptr_t true_lb, intptr_t true_ub, const std::string& signature) {
  *self.p = {.map = map,
             .size = map->bytes(),
             .extent = extent,
             .true_lb = true_lb,
             .true_ub = true_ub,
             .start = map->contiguous_start(),
             .signature = signature.empty() ? nullptr : &interned(signature, 1),
             .object = self.h.ptr()};
}

void define_element(Datatype& self, const std::string& name, size_t bytes,
                    const std::string& kernel, const std::vector<std::string>& ops) {
  DType& element = interned(name, bytes);
  element.rounds_off =
      name.starts_with("float") || name.starts_with("bfloat") || name.starts_with("complex");
  for (const std::string& op : ops) {
    element.kernels.at(std::ranges::find(kOpNames, op) - kOpNames.begin()) =
        find_kernel(kernel, op);
  }
  self.element = &element;
}

void add_rows(TypeMap& self, const std::vector<intptr_t>& offsets,
              const std::vector<size_t>& counts, intptr_t stride,
              std::shared_ptr<const TypeMap> item) {
  for (size_t at = 0; at < offsets.size(); ++at) self.add(offsets[at], counts.at(at), stride, item);
}

// The base of MPI.buffer. Before Python 3.12 only a native class can export memory.
struct Memory {
  intptr_t address = 0;
  size_t nbytes = 0;
  bool readonly = false;
};

int export_memory(PyObject* self, Py_buffer* view, int flags) {
  const Memory memory = nb::inst_ready(self) ? *nb::inst_ptr<Memory>(self) : Memory();
  return PyBuffer_FillInfo(view, self, reinterpret_cast<void*>(memory.address), memory.nbytes,
                           memory.readonly, flags);
}

PyType_Slot kMemorySlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(export_memory)}, {}};

nb::list read_blocks(nb::handle spec, bool is_written, size_t blocks) {
  const Buffer buffer(spec.ptr(), is_written, blocks);
  nb::list found;
  found.append(buffer[0].address), found.append(buffer[0].count);
  found.append(nb::handle(buffer[0].type->object));
  return found;
}

void unpack(nb::handle packed, nb::handle spec) {
  const Buffer from(packed.ptr(), false), to(spec.ptr(), true);
  const auto start = from.contiguous_start();
  if (!start || from.bytes() > to.bytes()) throw nb::value_error("the packed bytes do not fit");
  to.scatter(*start, from.bytes());
}

void reduce_local(nb::handle input, nb::handle inout, nb::handle op) {
  Buffer from(input.ptr(), false), to(inout.ptr(), true);
  const size_t count = from[0].count;
  const Kernel kernel = prepare_reduction(from, to, count, count, op_index(op.ptr()), op.ptr());
  const auto a = from.contiguous_start(), b = to.contiguous_start();
  std::vector<std::byte> packed(a && b ? 0 : 2 * to.bytes());
  std::byte* const sources[] = {a && b ? *a : packed.data(),
                                a && b ? *b : packed.data() + to.bytes()};
  if (!packed.empty()) from.gather(sources[0]), to.gather(sources[1]);
  kernel({sources, 2, sources + 1, 1, to.bytes()});
  if (!packed.empty()) to.scatter(sources[1], to.bytes());
}

// Returns what was there. It is also a full fence.
int32_t compare_and_swap(intptr_t address, int32_t expected, int32_t wanted) {
  reinterpret_cast<std::atomic<int32_t>*>(address)->compare_exchange_strong(expected, wanted);
  return expected;
}

}  // namespace

nb::object packed(const Buffer& buffer) {
  nb::object bytes = checked(PyBytes_FromStringAndSize(nullptr, buffer.bytes()));
  buffer.gather(reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes.ptr())));
  return bytes;
}

void bind_buffers(nb::module_& module) {
  nb::class_<TypeMap>(module, "TypeMap").def(nb::init<size_t>()).def("add", add_rows);
  nb::class_<Datatype>(module, "MpiDatatype")
      .def(nb::init<>())
      .def("define", define)
      .def("define_element", define_element)
      .def("reduce_like",
           [](Datatype& self, const Datatype& other) { self.element = other.element; })
      .def(
          "reduce_padded", [](Datatype& self, const Datatype& padded) { self.padded = &padded; },
          nb::keep_alive<1, 2>())
      .def_rw("is_committed", &Datatype::is_committed)
      .def_rw("is_null", &Datatype::is_null);
  nb::class_<Memory>(module, "MpiMemory", nb::type_slots(kMemorySlots))
      .def(nb::init<>())
      .def("_point_at", [](Memory& self, intptr_t address, size_t nbytes,
                           bool readonly) { self = {address, nbytes, readonly}; })
      .def_ro("address", &Memory::address)
      .def_ro("nbytes", &Memory::nbytes)
      .def_ro("readonly", &Memory::readonly);
  module.def("mpi_read", read_blocks, "spec"_a.none(), "is_written"_a, "blocks"_a = 1);
  module.def(
      "mpi_pack", [](nb::handle spec) { return packed(Buffer(spec.ptr(), false)); },
      "spec"_a.none());
  module.def("mpi_unpack", unpack, "packed"_a, "spec"_a.none());
  module.def("mpi_reduce_local", reduce_local, "input"_a.none(), "inout"_a.none(), "op"_a);
  module.def("compare_and_swap", compare_and_swap);
}

}  // namespace plait::mpi
