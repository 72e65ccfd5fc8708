// Programs and selections, as Python makes them, and the binder and kernels for tests.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/collective/call.hpp"
#include "python/numpy.hpp"

namespace plait {
namespace {

using namespace nb::literals;

template <class T>
void read_attribute(nb::handle object, const char* name, T& field) {
  field = nb::cast<T>(object.attr(name));
}

// From the Geometry of planning/geometry.py.
Geometry read_geometry(nb::handle given) {
  Geometry geometry;
  read_attribute(given, "block_counts", geometry.block_counts);
  for (const auto& [space, position] :
       nb::cast<std::vector<std::array<uint32_t, 2>>>(given.attr("places"))) {
    geometry.places.push_back({Space(space), position});
  }
  read_attribute(given, "own_counts", geometry.own_counts);
  read_attribute(given, "alias_starts", geometry.alias_starts);
  read_attribute(given, "pair_counts", geometry.pair_counts);
  read_attribute(given, "slots", geometry.slots);
  read_attribute(given, "uniform_units", geometry.uniform_units);
  const auto layout = nb::cast<std::string>(given.attr("layout"));
  using enum Geometry::Aliasing;
  geometry.aliasing = layout == "separate" ? separate : layout == "aliased" ? aliased : either;
  read_attribute(given, "needs_equal_blocks", geometry.needs_equal_blocks);
  read_attribute(given, "writes_input", geometry.writes_input);
  read_attribute(given, "stores_partial_sums", geometry.stores_partial_sums);
  read_attribute(given, "swaps_staging", geometry.swaps_staging);
  return geometry;
}

void make_program(Program* self, const std::vector<std::array<uint32_t, 11>>& step_rows,
                  const std::vector<std::array<uint32_t, 3>>& operand_rows,
                  std::vector<uint32_t> stream_ends, size_t chunks, nb::handle geometry) {
  std::vector<Step> steps;
  for (const auto& r : step_rows) {
    if (r[0] > uint32_t(StepKind::wait)) throw nb::value_error("no such kind of step");
    steps.push_back(
        {StepKind(r[0]), r[1], r[2], r[3], r[4], r[5], r[6] != 0, r[7], r[8], r[9], r[10]});
  }
  std::vector<Operand> operands;
  for (const auto& [rank, space, index] : operand_rows) {
    if (space > uint32_t(Space::scratch)) throw nb::value_error("no such buffer");
    operands.push_back({rank, Space(space), index});
  }
  new (self) Program(std::move(steps), std::move(operands), std::move(stream_ends), chunks,
                     read_geometry(geometry));
}

void make_selection(Selection* self, std::shared_ptr<const Program> staged,
                    std::shared_ptr<const Program> direct, std::array<bool, 2> direct_needs,
                    bool direct_needs_equal_blocks, size_t chunk_bytes, const Layout& layout,
                    size_t ranks, std::string head, std::string tail, uint64_t signature) {
  for (const Program* program : {staged.get(), direct.get()}) {
    if (program && (program->ranks > ranks || program->flags > layout.flags ||
                    (direct && ranks != layout.ranks))) {
      throw nb::value_error("a program does not fit its communicator");
    }
  }
  new (self) Selection{std::move(staged),
                       std::move(direct),
                       direct_needs,
                       direct_needs_equal_blocks,
                       {chunk_bytes, layout.half_bytes},
                       ranks,
                       std::move(head),
                       std::move(tail),
                       signature};
}

void make_binding(Binding* self, const Program& program, uint64_t each, std::vector<uint64_t> table,
                  size_t item_bytes, size_t chunk_bytes, size_t half_bytes, bool windows) {
  Binding binding;
  binding.bind(program, {each, std::move(table)}, item_bytes, {chunk_bytes, half_bytes}, windows);
  new (self) Binding(std::move(binding));
}

using KernelName = std::pair<std::string_view, std::string_view>;

void run_kernel(KernelName kernel, nb::list sources, nb::handle out, size_t divisor,
                size_t vector_bytes) {
  const auto destination = bytes_of(out);
  std::vector<const std::byte*> pointers;
  for (nb::handle source : sources) {
    if (bytes_of(source).size() != destination.size()) throw nb::value_error("the sizes differ");
    pointers.push_back(bytes_of(source).data());
  }
  if (pointers.empty()) throw nb::value_error("there is nothing to reduce");
  std::byte* to = destination.data();
  find_kernel(kernel.first, kernel.second, vector_bytes)(
      {pointers.data(), pointers.size(), &to, 1, destination.size(), divisor});
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::class_<Program>(module, "Program").def("__init__", make_program);

  module.attr("NO_BLOCK") = Geometry::kNoBlock;

  nb::class_<Selection>(module, "Selection")
      .def("__init__", make_selection, "staged"_a, "direct"_a.none(), "direct_needs"_a,
           "direct_needs_equal_blocks"_a, "chunk_bytes"_a, "layout"_a, "ranks"_a, "head"_a,
           "tail"_a, "signature"_a);

  nb::class_<Window>(module, "Window")
      .def_ro("array_offset", &Window::array_offset)
      .def_ro("bytes", &Window::bytes)
      .def_ro("padded_bytes", &Window::padded_bytes)
      .def_ro("bounce_offset", &Window::bounce_offset);

  nb::class_<Binding>(module, "Binding")
      .def("__init__", make_binding, nb::keep_alive<1, 2>())
      .def_ro("has_windows", &Binding::has_windows)
      .def_ro("windows", &Binding::windows)
      .def_ro("bounce_bytes", &Binding::bounce_bytes)
      .def_ro("place_offsets", &Binding::place_offsets)
      .def_ro("chunk_bytes", &Binding::chunk_bytes)
      .def_ro("rounds", &Binding::rounds)
      .def("extent", [](const Binding& binding, size_t block, size_t chunk, size_t round) {
        if (block >= binding.block_bytes.size()) throw nb::index_error();
        const Extent extent = binding.extent(block, chunk, round);
        return std::pair(extent.offset, extent.bytes);
      });

  module.def("reduce", run_kernel, "kernel"_a, "sources"_a, "out"_a, "divisor"_a = 1,
             "vector_bytes"_a = 64);
}

}  // namespace plait
