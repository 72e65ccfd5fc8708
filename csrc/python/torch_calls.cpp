// The common methods of PyTorch's process group, for contiguous tensors and plain options.
//
// Each takes PyTorch's arguments, and returns PyTorch's Work. For anything unusual or wrong it does
// nothing and returns None, and plait/torch/calls.py takes the call. A rank that goes one way
// matches a rank that goes the other.
#include <nanobind/stl/array.h>

#include "python/collective.hpp"

namespace plait {
namespace {

struct Attribute {
  explicit Attribute(const char* name) : name(PyUnicode_InternFromString(name)) {}
  nb::object operator()(nb::handle object) const {
    return checked(PyObject_GetAttr(object.ptr(), name));
  }

  PyObject* name;
};

// PyTorch's moves compare only the numbers of elements, so they show the core no shape.
Side flat(const Array& array) { return {array.data(), array.bytes(), array.owner}; }

class TorchCalls {
 public:
  // `torch` is the PlainFacts of plait/torch/plain.py.
  TorchCalls(nb::object communicator, nb::handle torch)
      : communicator_(communicator),
        rank_(nb::cast<size_t>(communicator.attr("rank"))),
        ranks_(nb::cast<size_t>(communicator.attr("size"))),
        tensor_types_(nb::cast<std::array<nb::object, 2>>(torch.attr("tensor_types"))),
        no_timeout_(torch.attr("no_timeout")),
        raise_versions_(torch.attr("raise_versions")),
        registers_work_(torch.attr("registers_work")),
        make_work_(torch.attr("make_work")),
        ops_(torch.attr("ops")),
        option_types_(torch.attr("option_types")),
        observers_(torch.attr("observers")),
        observer_flags_(torch.attr("observer_flags")) {}

  nb::object allreduce(nb::handle tensors, nb::handle options) {
    const auto array = read_only_item(tensors, options);
    const uint8_t op = array ? op_of(options, *array) : 0;
    if (!op) return nb::none();
    return start({.kind = OperationKind::all_reduce,
                  .dtype = array->dtype,
                  .op = op,
                  .counts = {array->size},
                  .input = *array,
                  .output = *array,
                  .is_in_place = true},
                 options, tensors[0], op == kAverage);
  }

  nb::object broadcast(nb::handle tensors, nb::handle options) {
    static const Attribute root_of("rootRank");
    const auto array = read_only_item(tensors, options);
    const size_t root = array ? nb::cast<int64_t>(root_of(options)) : -1;
    if (root >= ranks_) return nb::none();
    Collective call{.kind = OperationKind::broadcast,
                    .root = int32_t(root),
                    .dtype = array->dtype,
                    .counts = {array->size}};
    (root == rank_ ? call.input : call.output) = flat(*array);
    return start(call, options, tensors[0], false);
  }

  nb::object all_gather_single(nb::handle output, nb::handle input, nb::handle options) {
    const auto whole = is_usual(options) ? read(output) : std::nullopt;
    const auto part = whole ? read(input) : std::nullopt;
    if (!part || !is_block_of(*part, *whole)) return nb::none();
    return start({.kind = OperationKind::all_gather,
                  .dtype = part->dtype,
                  .counts = {part->size},
                  .input = flat(*part),
                  .output = flat(*whole),
                  .is_in_place = overlap(*part, *whole)},
                 options, output, true);
  }

  nb::object reduce_scatter_single(nb::handle output, nb::handle input, nb::handle options) {
    const auto part = is_usual(options) ? read(output) : std::nullopt;
    const auto whole = part ? read(input) : std::nullopt;
    if (!whole || !is_block_of(*part, *whole) || whole->rows() % ranks_) return nb::none();
    const uint8_t op = op_of(options, *whole);
    if (!op) return nb::none();
    return start({.kind = OperationKind::reduce_scatter,
                  .dtype = part->dtype,
                  .op = op,
                  .counts = {part->size},
                  .input = *whole,
                  .output = flat(*part),
                  .is_in_place = overlap(*part, *whole)},
                 options, output, true);
  }

  nb::object all_to_all_single(nb::handle output, nb::handle input, nb::handle output_splits,
                               nb::handle input_splits, nb::handle options) {
    const auto to = is_usual(options) ? read(output) : std::nullopt;
    const auto from = to ? read(input) : std::nullopt;
    if (!from || from->dtype != to->dtype || overlap(*from, *to)) return nb::none();
    Collective call{.kind = OperationKind::all_to_all,
                    .dtype = to->dtype,
                    .input = flat(*from),
                    .output = flat(*to)};
    auto& table = call.counts.table;
    table.reserve(2 * ranks_);
    if (!add_counts(*from, input_splits, table) || !add_counts(*to, output_splits, table) ||
        table[rank_] != table[ranks_ + rank_]) {
      return nb::none();
    }
    if (!Py_SIZE(input_splits.ptr()) && !Py_SIZE(output_splits.ptr())) call.counts = {table[0]};
    return start(call, options, output, false);
  }

  // Whether a profiler or a tracer wants to see the call pass through PyTorch's dispatcher.
  bool is_observed() const {
    for (nb::handle flag : observer_flags_) {
      PyObject *const globals = PyTuple_GET_ITEM(flag.ptr(), 0), *const name = PyTuple_GET_ITEM(
                                                                     flag.ptr(), 1);
      PyObject* const value = PyDict_GetItem(globals, name);
      if (!value || is_true(value)) return true;
    }
    for (nb::handle observer : observers_) {
      if (is_true(checked(PyObject_CallNoArgs(observer.ptr())).ptr())) return true;
    }
    return false;
  }

  bool is_enabled = true;
  uint64_t calls = 0;

 private:
  bool is_usual(nb::handle options) const {
    static const Attribute timeout_of("timeout");
    return is_enabled && option_types_.contains(options.type()) && !is_observed() &&
           timeout_of(options).equal(no_timeout_);
  }

  std::optional<Array> read(nb::handle tensor) const {
    if (!tensor.type().is(tensor_types_[0]) && !tensor.type().is(tensor_types_[1])) return {};
    try {
      if (auto array = plain_tensor(tensor.ptr()); array && !array->is_strided()) return array;
    } catch (const nb::python_error& error) {
      if (!error.matches(support("ArgumentError"))) throw;
    }
    return {};
  }

  std::optional<Array> read_only_item(nb::handle tensors, nb::handle options) const {
    const bool is_one = PyList_CheckExact(tensors.ptr()) && Py_SIZE(tensors.ptr()) == 1;
    return is_one && is_usual(options) ? read(tensors[0]) : std::nullopt;
  }

  // An index of kOpNames, or 0 if the core has no such reduction.
  uint8_t op_of(nb::handle options, const Array& array) const {
    static const Attribute reduction_of("reduceOp"), kind_of("op");
    const nb::object kind = kind_of(reduction_of(options));
    const size_t number = PyLong_AsSize_t(checked(PyNumber_Index(kind.ptr())).ptr());
    if (number >= ops_.size()) return PyErr_Clear(), 0;
    const auto found = std::ranges::find(kOpNames, std::string_view(nb::str(ops_[number]).c_str()));
    return array.dtype->kernels.at(found - kOpNames.begin()) ? found - kOpNames.begin() : 0;
  }

  // Whether `whole` has one such block for each rank, of which `part` may be this rank's.
  bool is_block_of(const Array& part, const Array& whole) const {
    return part.dtype == whole.dtype && whole.size == part.size * ranks_ &&
           (!overlap(part, whole) || part.data() == whole.data() + rank_ * part.bytes());
  }

  // Appends each rank's elements. `splits` has their rows, or is empty for equal ones.
  bool add_counts(const Array& array, nb::handle splits, std::vector<uint64_t>& table) const {
    if (!PyList_CheckExact(splits.ptr())) return false;
    const size_t given = Py_SIZE(splits.ptr());
    size_t left = array.rows();
    if (given && given != ranks_) return false;
    for (size_t rank = 0; rank < ranks_; ++rank) {
      const size_t rows =
          given ? PyLong_AsSize_t(PyList_GET_ITEM(splits.ptr(), rank)) : array.rows() / ranks_;
      if (rows > left) return PyErr_Clear(), false;
      left -= rows;
      table.push_back(rows * product(array.row()));
    }
    return left == 0;
  }

  nb::object start(const Collective& call, nb::handle options, nb::handle output,
                   bool is_versioned) {
    static const Attribute is_async_of("asyncOp");
    const bool is_async = is_true(is_async_of(options).ptr());
    if (is_async && is_true(registers_work_().ptr())) return nb::none();
    nb::list outputs;
    outputs.append(output);
    ++calls;
    const nb::object work = checked(call_method(
        communicator_.ptr(), kOperationNames[size_t(call.kind)], true, [&](Caller& caller) {
          caller.engine.require_running();
          if (is_versioned) raise_versions_(outputs);
          return run(caller, call, is_async, Py_None);
        }));
    return make_work_(communicator_, work, outputs);
  }

  const nb::object communicator_;
  const size_t rank_, ranks_;
  const std::array<nb::object, 2> tensor_types_;
  const nb::object no_timeout_, raise_versions_, registers_work_, make_work_;
  const nb::tuple ops_;
  const nb::set option_types_;
  const nb::tuple observers_, observer_flags_;
};

}  // namespace

void bind_torch_calls(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<TorchCalls>(module, "TorchCalls")
      .def(nb::init<nb::object, nb::handle>())
      .def_rw("is_enabled", &TorchCalls::is_enabled)
      .def_ro("calls", &TorchCalls::calls)
      .def("is_observed", &TorchCalls::is_observed)
      .def("allreduce", &TorchCalls::allreduce, any, any)
      .def("broadcast", &TorchCalls::broadcast, any, any)
      .def("all_gather_single", &TorchCalls::all_gather_single, any, any, any)
      .def("reduce_scatter_single", &TorchCalls::reduce_scatter_single, any, any, any)
      .def("all_to_all_single", &TorchCalls::all_to_all_single, any, any, any, any, any);
}

}  // namespace plait
