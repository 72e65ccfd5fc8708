// A collective whose arguments have been read, and how it is selected, bound and run.
#pragma once

#include "python/work.hpp"

namespace plait {

// One side of a call. Either it has an array, or its memory is contiguous and held by `owner`.
struct Side {
  Side() = default;
  Side(const Array& array)
      : data(array.data()), bytes(array.bytes()), array(&array), owner(array.owner) {}
  Side(void* data, size_t bytes, nb::handle owner = {})
      : data(static_cast<std::byte*>(data)), bytes(bytes), owner(owner) {}

  std::byte* data = nullptr;
  size_t bytes = 0;
  const Array* array = nullptr;
  nb::handle owner;
};

struct Collective {
  OperationKind kind;
  int32_t root = -1;
  PyObject* algorithm = Py_None;
  const DType* dtype = nullptr;  // none for a barrier
  uint8_t op = 0;
  Counts counts;
  Side input, output;
  bool is_in_place = false;
  bool needs_bounce_buffer = false;  // the sides overlap in a way that no plan is proved for
  std::array<const ElementType*, 2> datatypes{};  // see CallTraits
};

inline int32_t read_root(const Caller& caller, PyObject* root) {
  return read_integer("root", root, 0, caller.engine.engine->ranks() - 1);
}

// Whether this rank gets the result of a reduction or a gather.
inline bool has_result(const Caller& caller, const Collective& call) {
  const size_t rank = caller.engine.engine->rank();
  if (call.root >= 0) return size_t(call.root) == rank;
  return call.kind != OperationKind::exscan || rank > 0;
}

// A side may also be in `operation.strided` already.
void prepare(PyEngine& engine, const Collective& collective, Operation& operation);

template <class Finisher = std::nullptr_t>
nb::object run(Caller& caller, const Collective& collective, bool is_async, nb::handle result,
               Finisher finish = nullptr) {
  const auto fill = [&](Operation& operation) { prepare(caller.engine, collective, operation); };
  return run(caller, is_async, result, fill, std::move(finish));
}

// In numbers.cpp. `collective` has its kind, root and algorithm.
bool is_number(PyObject* x);
nb::object reduce_number(Caller& caller, Collective collective, const Arguments& arguments);
nb::object broadcast_number(Caller& caller, Collective collective, const Arguments& arguments);
nb::object gather_number(Caller& caller, Collective collective, const Arguments& arguments);

}  // namespace plait
