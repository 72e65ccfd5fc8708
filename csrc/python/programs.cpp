// Programs, bindings and calls, as the binder makes them.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/collective/program.hpp"
#include "core/shape.hpp"
#include "python/arrays.hpp"

namespace plait {
namespace {

using namespace nb::literals;

void make_program(Program* self, const std::vector<std::array<uint32_t, 11>>& step_rows,
                  const std::vector<std::array<uint32_t, 3>>& operand_rows,
                  std::vector<uint32_t> stream_ends, size_t chunks) {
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
  new (self) Program(std::move(steps), std::move(operands), std::move(stream_ends), chunks);
}

using Lengths = std::vector<int64_t>;
using KernelName = std::pair<std::string_view, std::string_view>;

void make_call(Call* self, uint64_t signature, nb::bytes description, std::optional<Binding> staged,
               std::optional<Binding> direct, std::array<bool, 2> direct_needs,
               std::optional<KernelName> kernel, size_t divisor, std::vector<uint64_t> sent,
               std::vector<uint64_t> expected, const Lengths& shape,
               const std::vector<Lengths>& block_shapes) {
  Call call(signature, {description.c_str(), description.size()});
  call.staged = std::move(staged);
  call.direct = std::move(direct);
  call.direct_needs = direct_needs;
  call.kernel = kernel ? find_kernel(kernel->first, kernel->second) : copy_kernel;
  call.divisor = divisor;
  call.sent = std::move(sent);
  call.expected = std::move(expected);
  call.shape = Shape::of(shape).digest();
  for (const Lengths& block : block_shapes) call.block_shapes.push_back(Shape::of(block).digest());
  new (self) Call(std::move(call));
}

void reduce(KernelName kernel, nb::list sources, nb::handle out, size_t divisor, bool portable) {
  const auto destination = bytes_of(out);
  std::vector<const std::byte*> pointers;
  for (nb::handle source : sources) {
    if (bytes_of(source).size() != destination.size()) throw nb::value_error("the sizes differ");
    pointers.push_back(bytes_of(source).data());
  }
  if (pointers.empty()) throw nb::value_error("there is nothing to reduce");
  std::byte* to = destination.data();
  find_kernel(kernel.first, kernel.second,
              portable)({pointers.data(), pointers.size(), &to, 1, destination.size(), divisor});
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::class_<Program>(module, "Program").def("__init__", make_program);

  nb::class_<Binding>(module, "Binding")
      .def(nb::init<std::shared_ptr<const Program>, std::vector<size_t>, std::vector<size_t>,
                    size_t, size_t, size_t, bool>())
      .def_ro("place_offsets", &Binding::place_offsets)
      .def_ro("chunk_bytes", &Binding::chunk_bytes)
      .def_ro("rounds", &Binding::rounds)
      .def("extent", [](const Binding& binding, size_t block, size_t chunk, size_t round) {
        if (block >= binding.block_bytes.size()) throw nb::index_error();
        const Extent extent = binding.extent(block, chunk, round);
        return std::pair(extent.offset, extent.bytes);
      });

  nb::class_<Call>(module, "Call")
      .def("__init__", make_call, "signature"_a, "description"_a, "staged"_a = nb::none(),
           "direct"_a = nb::none(), "direct_needs"_a = std::array<bool, 2>{},
           "kernel"_a = nb::none(), "divisor"_a = 1, "sent"_a = std::vector<uint64_t>{},
           "expected"_a = std::vector<uint64_t>{}, "shape"_a = Lengths{},
           "block_shapes"_a = std::vector<Lengths>{});
  module.attr("ANY_LENGTH") = Shape::kAnyLength;

  module.def("reduce", reduce, "kernel"_a, "sources"_a, "out"_a, "divisor"_a = 1,
             "portable"_a = false);
}

}  // namespace plait
