// plait._prover: the inner loops of plait.check and of the cost model.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "timeline.h"
#include "walk.h"

namespace nb = nanobind;

namespace plait::prover {
namespace {

Column column(nb::handle given) {
  auto array = nb::cast<nb::ndarray<const int64_t, nb::c_contig>>(given, false);
  return {array.data(), array.size()};
}

// The owner keeps the array alive.
Column column(nb::handle owner, const char* name) { return column(owner.attr(name)); }

Plan view(nb::handle plan, nb::handle walk_input) {
  nb::object channels = plan.attr("channels"), tasks = plan.attr("tasks");
  nb::object slices = plan.attr("slices");
  return {
      .hosts = column(plan, "hosts"),
      .stream_ranks = column(plan, "stream_ranks"),
      .initial = column(channels, "initial"),
      .one_bit = column(channels, "one_bit"),
      .capacity = column(channels, "capacity"),
      .receiver = column(walk_input, "receivers"),
      .kind = column(tasks, "kind"),
      .stream = column(tasks, "stream"),
      .channel = column(tasks, "channel"),
      .sources = column(tasks, "sources"),
      .origin = column(tasks, "origin"),
      .health = column(walk_input, "health"),
      .slice_offsets = column(plan, "slice_offsets"),
      .slice_rank = column(slices, "rank"),
      .slice_buffer = column(slices, "buffer"),
      .slice_start = column(slices, "start"),
      .slice_length = column(slices, "length"),
      .sizes = column(walk_input, "sizes"),
      .bases = column(walk_input, "bases"),
      .in_place = column(walk_input, "in_place"),
      .also_separate = nb::cast<bool>(walk_input.attr("also_separate")),
      .states_result = nb::cast<bool>(walk_input.attr("states_result")),
  };
}

template <class Row, class Allocator>
nb::bytes packed(const std::vector<Row, Allocator>& rows) {
  static_assert(std::has_unique_object_representations_v<Row> && alignof(Row) == alignof(int64_t));
  return nb::bytes(rows.data(), rows.size() * sizeof(Row));
}

nb::dict walk(nb::handle plan_object, nb::handle walk_input, int64_t max_bytes, int64_t max_steps,
              nb::handle progress) {
  Plan plan = view(plan_object, walk_input);
  const Walk* running = nullptr;
  Budget budget(max_bytes, max_steps, [&] {
    nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (running && !progress.is_none()) progress(running->tasks_done, plan.tasks());
  });
  const bool traces = nb::cast<bool>(walk_input.attr("traces"));
  Counters counters = find_counters(plan);
  std::unique_ptr<Walk> walk;
  {
    nb::gil_scoped_release unlocked;
    do {
      running = nullptr;
      walk.reset();
      walk = std::make_unique<Walk>(plan, counters, traces);
      running = walk.get();
      walk->run();
    } while (walk->must_restart);
  }
  nb::dict tables;
  const Faults& faults = traces ? walk->harmful : walk->faults;
  tables["faults"] = packed(faults.rows);
  tables["racers"] = packed(Vector<int64_t>(faults.racers.begin(), faults.racers.end()));
  tables["harmless"] = packed(walk->harmless.rows);
  tables["partial_waits"] = packed(walk->partial_waits);
  tables["contributions"] = packed(walk->contributions);
  tables["stuck"] = packed(walk->stuck);
  tables["early_exits"] = packed(walk->early_exits);
  tables["results"] = packed(walk->results);
  tables["operands"] = packed(walk->values.operands);
  tables["operand_offsets"] = packed(walk->values.operand_offsets);
  {
    nb::gil_scoped_release unlocked;  // freeing a large walk takes a second
    running = nullptr;
    walk.reset();
  }
  return tables;
}

nb::bytes order_of(nb::handle plan) {
  nb::object channels = plan.attr("channels"), tasks = plan.attr("tasks");
  return packed(running_order(column(tasks, "kind"), column(tasks, "stream"),
                              column(tasks, "channel"), column(channels, "initial"),
                              column(channels, "capacity"), column(plan, "stream_ranks").size()));
}

Order as_order(nb::handle table) {
  const Column numbers = column(table);
  return {reinterpret_cast<const OrderedTask*>(numbers.data()),
          numbers.size_bytes() / sizeof(OrderedTask)};
}

nb::bytes timings_of(nb::handle order, nb::handle durations, nb::handle latencies) {
  return packed(timings(as_order(order), column(durations), column(latencies)));
}

bool order_synchronises(nb::handle order, nb::handle actors, int64_t ranks) {
  return synchronises(as_order(order), column(actors), ranks);
}

}  // namespace
}  // namespace plait::prover

NB_MODULE(_prover, module) {
  nb::exception<plait::prover::OverBudget>(module, "OverBudget");
  module.def("walk", &plait::prover::walk, nb::arg("plan"), nb::arg("walk_input"),
             nb::arg("max_bytes"), nb::arg("max_steps"), nb::arg("progress").none());
  module.def("running_order", &plait::prover::order_of, nb::arg("plan"));
  module.def("timings", &plait::prover::timings_of, nb::arg("order"), nb::arg("durations"),
             nb::arg("latencies"));
  module.def("synchronises", &plait::prover::order_synchronises, nb::arg("order"),
             nb::arg("actors"), nb::arg("ranks"));
}
