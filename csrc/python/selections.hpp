// The selections that Python has made for a communicator, each with its latest call.
#pragma once

#include <unordered_map>

#include "python/operation.hpp"

namespace plait {

class Selections {
 public:
  // All that Python's choice depends on.
  struct Query {
    OperationKind collective;
    int32_t root;
    PyObject* algorithm;
    bool rounds_off, averages;
    size_t block_bytes;  // of the largest
  };
  struct SizeClass {
    size_t first_bytes, last_bytes;
    std::shared_ptr<const Selection> selection;
    nb::object choice;           // Python's, with the names for errors and for the log
    std::shared_ptr<Call> call;  // bound again for each new size, unless it is still in use
  };

  // The result lasts until the next call.
  SizeClass& find(const Query& query, nb::handle hooks) {
    const uint64_t key = query.algorithm == Py_None ? key_of(query, 0) : key_with_algorithm(query);
    if (key == recent_key_ && covers(*recent_, query)) return *recent_;
    return look_up(query, key, hooks);
  }

  void clear() {
    recent_key_ = kNoKey;
    std::exchange(classes_, {});  // releasing objects may run Python, which must find it empty
    algorithms_.clear();
  }

 private:
  static constexpr uint64_t kNoKey = ~uint64_t{0}, kUnknownAlgorithm = 0xffff;
  static constexpr size_t kMostKeys = 4096, kMostAlgorithms = 256;

  static uint64_t key_of(const Query& query, uint64_t algorithm) {
    return algorithm << 40 | uint64_t(query.root + 1) << 8 | uint8_t(query.collective) << 2 |
           query.rounds_off << 1 | query.averages;
  }
  static bool covers(const SizeClass& sizes, const Query& query) {
    return sizes.first_bytes <= query.block_bytes && query.block_bytes <= sizes.last_bytes;
  }
  uint64_t key_with_algorithm(const Query& query) const;
  SizeClass& look_up(const Query& query, uint64_t key, nb::handle hooks);

  std::unordered_map<uint64_t, std::vector<SizeClass>> classes_;
  nb::dict algorithms_;  // a number for each name and plan
  uint64_t recent_key_ = kNoKey;
  SizeClass* recent_ = nullptr;
};

}  // namespace plait
