// plait._arena: the inner loops of plait.graph.arena.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "greedy.h"
#include "search.h"

namespace nb = nanobind;

namespace plait::arena {
namespace {

using Rows = std::vector<std::tuple<int, int, int64_t, int64_t>>;
using Numbers = std::vector<int64_t>;

std::vector<Buffer> buffers_of(const Rows& rows, const Numbers& ceilings) {
  std::vector<Buffer> buffers;
  for (auto [first, last, size, alignment] : rows) {
    buffers.push_back({{first, last}, size, alignment, ceilings.at(buffers.size())});
  }
  return buffers;
}

Meter interruptible(nb::handle progress) {
  return Meter([progress](int64_t steps) {
    nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!progress.is_none()) progress(steps);
  });
}

Numbers run_greedy(const Rows& rows, bool best_fit) {
  Meter meter = interruptible(nb::none());
  nb::gil_scoped_release unlocked;
  return place_greedily(buffers_of(rows, Numbers(rows.size())), best_fit, meter);
}

std::tuple<std::optional<Numbers>, bool, int64_t> run_search(const Rows& rows,
                                                             const Numbers& ceilings,
                                                             int64_t budget, nb::handle progress) {
  Meter meter = interruptible(progress);
  nb::gil_scoped_release unlocked;
  Answer answer = search(buffers_of(rows, ceilings), budget, meter);
  if (answer.outcome == Outcome::kFound) return {answer.offsets, false, meter.steps()};
  return {std::nullopt, answer.outcome == Outcome::kImpossible, meter.steps()};
}

}  // namespace
}  // namespace plait::arena

NB_MODULE(_arena, module) {
  module.def("greedy", &plait::arena::run_greedy, nb::arg("rows"), nb::arg("best_fit"));
  module.def("search", &plait::arena::run_search, nb::arg("rows"), nb::arg("ceilings"),
             nb::arg("budget"), nb::arg("progress").none());
}
