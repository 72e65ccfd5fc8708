#include "python/collective.hpp"

#include <nanobind/stl/vector.h>

namespace plait {
namespace {

ShapeRule shape_rule(OperationKind kind) {
  using enum OperationKind;
  if (kind == all_to_all || kind == reduce_scatter) return ShapeRule::rows;
  return kind == all_gather || kind == gather || kind == scatter ? ShapeRule::blocks
                                                                 : ShapeRule::whole;
}

[[gnu::noinline]] void add_shapes(CallTraits& traits, Lengths lengths) {
  traits.shape = Shape::of(lengths);
  npy_intp any_rows[NPY_MAXDIMS];
  std::ranges::copy(lengths, any_rows);
  any_rows[0] = Shape::kAnyLength;
  traits.row_shape = Shape::of(std::span(any_rows, lengths.size()));
}

[[gnu::noinline]] void bind_anew(Selections::SizeClass& sizes, const Collective& collective,
                                 const CallTraits& traits, Lengths lengths) {
  if (sizes.call.use_count() != 1) sizes.call = std::make_shared<Call>(sizes.selection);
  const DType* dtype = collective.dtype;
  try {
    sizes.call->bind(traits, collective.counts, dtype ? ElementType(*dtype) : ElementType{},
                     collective.op ? dtype->kernels[collective.op] : copy_kernel,
                     shape_rule(collective.kind), lengths);
  } catch (const UnfitPlan& cause) {
    raise_error("PlanError", "plan {} cannot run this call: {}", sizes.choice.attr("plan"),
                cause.what());
  }
}

[[gnu::cold]] void write_log(PyEngine& engine, const Collective& collective, nb::object choice) {
  const auto& table = collective.counts.table;
  const auto counts = table.empty()
                          ? std::vector{collective.counts.each}
                          : std::vector(table.begin(), table.begin() + engine.engine->ranks());
  engine.log.attr("collective")(kOperationNames[size_t(collective.kind)], counts,
                                collective.dtype ? collective.dtype->name() : nb::str(""),
                                kOpNames[collective.op], collective.root, choice.attr("reason"));
}

}  // namespace

void prepare(PyEngine& engine, const Collective& collective, Operation& operation) {
  const DType* dtype = collective.dtype;
  const Counts& counts = collective.counts;
  const size_t largest = counts.table.empty() ? counts.each : counts.largest();
  Selections::SizeClass& sizes = engine.selections.find(
      {collective.kind, collective.root, collective.algorithm, collective.op && dtype->rounds_off,
       collective.op == kAverage, dtype ? largest * dtype->bytes : 0},
      engine.hooks);

  CallTraits traits{.dtype = dtype ? dtype->signature : 0,
                    .datatypes = collective.datatypes,
                    .op = collective.op,
                    .is_in_place = collective.is_in_place,
                    .is_strided = collective.needs_bounce_buffer};
  const Array* const shaped =
      collective.input.array ? collective.input.array : collective.output.array;
  const Lengths lengths = shaped ? shaped->lengths() : Lengths();
  if (lengths.size() > 1) add_shapes(traits, lengths);
  const Array* const input = collective.input.array;
  traits.may_write_input = collective.is_in_place && (!input || input->is_writable());

  Invocation& invocation = operation.invocation;
  const Selection& selection = *sizes.selection;
  traits.is_shared = bool(selection.direct);
  for (size_t at = 0; at < 2; ++at) {
    const Side& side = at ? collective.output : collective.input;
    invocation.arrays[at] = side.data;
    invocation.bytes[at] = side.bytes;
    if (side.owner.is_valid()) operation.keep(nb::borrow(side.owner));
    if (side.array && side.array->is_strided()) {
      operation.strided[at] = std::make_unique<Strided>(side.array->strided());
    }
    invocation.strided[at] = operation.strided[at].get();
    traits.is_strided |= bool(operation.strided[at]);
    if (!traits.is_shared) continue;
    const uint64_t offset =
        side.bytes ? engine.engine->process().heap().offset_of(side.data, side.bytes) : kNoArray;
    invocation.heap_offsets[at] = offset;
    traits.is_shared = offset != kPrivate || !selection.direct_needs[at];
  }

  if (!sizes.call || !sizes.call->is_bound_to(traits, counts))
    bind_anew(sizes, collective, traits, lengths);
  operation.call = sizes.call;
  invocation.call = operation.call.get();
  invocation.request = &operation.request;
  if (!invocation.call->has_direct) invocation.heap_offsets = {kPrivate, kPrivate};
  operation.bytes = std::max(invocation.bytes[0], invocation.bytes[1]);
  operation.kind = collective.kind;
  operation.root = collective.root;
  operation.sequence = engine.collectives + 1;
  if (engine.log.is_valid()) write_log(engine, collective, sizes.choice);
}

}  // namespace plait
