#include "python/selections.hpp"

#include <nanobind/stl/shared_ptr.h>

namespace plait {

uint64_t Selections::key_with_algorithm(const Query& query) const {
  PyObject* const number = PyDict_GetItem(algorithms_.ptr(), query.algorithm);  // never raises
  return key_of(query, number ? PyLong_AsLong(number) : kUnknownAlgorithm);
}

Selections::SizeClass& Selections::look_up(const Query& query, uint64_t key, nb::handle hooks) {
  if (const auto found = classes_.find(key); found != classes_.end()) {
    for (SizeClass& sizes : found->second) {
      if (covers(sizes, query)) return recent_key_ = key, *(recent_ = &sizes);
    }
  }
  const nb::handle algorithm(query.algorithm);
  nb::object choice =
      hooks.attr("select")(kOperationNames[size_t(query.collective)],
                           query.root < 0 ? nb::none() : nb::object(nb::int_(query.root)),
                           algorithm, query.rounds_off, query.averages, query.block_bytes);
  if (classes_.size() >= kMostKeys || algorithms_.size() >= kMostAlgorithms) clear();
  if (!algorithm.is_none()) {
    algorithms_.attr("setdefault")(algorithm, algorithms_.size() + 1);
    key = key_with_algorithm(query);
  }
  SizeClass sizes{nb::cast<size_t>(choice.attr("first_bytes")),
                  nb::cast<size_t>(choice.attr("last_bytes")),
                  std::make_shared<Selection>(nb::cast<const Selection&>(choice.attr("native"))),
                  std::move(choice)};
  recent_key_ = key;
  return *(recent_ = &classes_[key].emplace_back(std::move(sizes)));
}

}  // namespace plait
