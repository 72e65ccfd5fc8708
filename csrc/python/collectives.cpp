// The collectives on arrays: from their arguments to sides and counts, or to an ArgumentError.
#include <nanobind/stl/vector.h>

#include <cstring>
#include <numeric>

#include "python/collective.hpp"

namespace plait {
namespace {

using Rows = std::vector<uint64_t>;

// With up to 1,024 ranks, neither their sum nor its bytes can overflow unnoticed.
constexpr uint64_t kMostRows = uint64_t{1} << 48;

struct Position {
  explicit Position(const Caller& caller, int32_t root = -1)
      : rank(caller.engine.engine->rank()),
        ranks(caller.engine.engine->ranks()),
        is_root(root < 0 || size_t(root) == rank) {}

  size_t rank, ranks;
  bool is_root;  // every rank is, where a collective has no root
};

bool read_plain_rows(PyObject* counts, size_t ranks, uint64_t* rows) {
  if (PyList_CheckExact(counts) || PyTuple_CheckExact(counts)) {
    if (size_t(Py_SIZE(counts)) != ranks) return false;
    for (size_t rank = 0; rank < ranks; ++rank) {
      PyObject* const count = PySequence_Fast_ITEMS(counts)[rank];
      int overflow;
      if (PyLong_CheckExact(count)) {
        rows[rank] = PyLong_AsLongLongAndOverflow(count, &overflow);
      } else if (PyArray_IsScalar(count, Long)) {
        PyArray_ScalarAsCtype(count, rows + rank);
      } else {
        return false;
      }
    }
  } else {
    PyArrayObject* const array = as_array(counts);
    if (!PyArray_CheckExact(counts) || PyArray_TYPE(array) != NPY_INT64 ||
        PyArray_NDIM(array) != 1 || size_t(PyArray_DIM(array, 0)) != ranks ||
        !PyArray_ISNOTSWAPPED(array)) {
      return false;
    }
    for (size_t rank = 0; rank < ranks; ++rank)
      std::memcpy(rows + rank, PyArray_GETPTR1(array, rank), 8);
  }
  return std::all_of(rows, rows + ranks, [](uint64_t count) { return count <= kMostRows; });
}

// Appends the rows of each rank.
void read_rows(const char* name, PyObject* counts, size_t ranks, Rows& rows) {
  rows.resize(rows.size() + ranks);
  uint64_t* const added = &rows[rows.size() - ranks];
  if (read_plain_rows(counts, ranks, added)) return;
  const nb::object plain = support("row_counts")(name, nb::handle(counts), ranks);
  if (!read_plain_rows(plain.ptr(), ranks, added)) {
    reject("{} is {}; allowed: up to {} rows for each rank", name, nb::list(plain), kMostRows);
  }
}

// The rows of each rank's block. Without a table all have `each`.
struct Blocks {
  uint64_t of(size_t rank) const { return table.empty() ? each : table[rank]; }
  uint64_t before(size_t rank, size_t first = 0) const {
    if (table.empty()) return rank * each;
    return std::reduce(table.begin() + first, table.begin() + first + rank);
  }

  // In elements. A table of equal rows is dropped, unless `keeps_table`.
  Counts counts(Lengths row, bool keeps_table = false) && {
    const size_t elements = product(row);
    if (table.empty()) return {each * elements};
    for (uint64_t& count : table) {
      if (__builtin_mul_overflow(count, elements, &count) || count > kMostRows) {
        reject("the counts are too large; allowed: up to {} elements for each rank", kMostRows);
      }
    }
    Counts counts{0, std::move(table)};
    return keeps_table || !counts.are_equal() ? std::move(counts) : Counts{counts.table[0]};
  }

  uint64_t each = 0;
  Rows table;
};

Blocks own_and_others(const Array& block, PyObject* counts, size_t ranks) {
  Blocks blocks{block.rows()};
  if (counts != Py_None) read_rows("counts", counts, ranks, blocks.table);
  return blocks;
}

Blocks split(const Array& source, const char* name, PyObject* counts, size_t ranks) {
  Blocks blocks{source.rows() / ranks};
  if (counts == Py_None) {
    if (blocks.each * ranks == source.rows()) return blocks;
    reject(
        "x has shape {}; allowed: a number of rows that divides among {} ranks, or pass {}= with "
        "the rows of each",
        source.shape(), ranks, name);
  }
  blocks.table.reserve(2 * ranks);
  read_rows(name, counts, ranks, blocks.table);
  if (blocks.before(ranks) != source.rows()) {
    reject("{} is {}, with a sum of {}; allowed: a sum of {}, the rows of x", name, blocks.table,
           blocks.before(ranks), source.rows());
  }
  return blocks;
}

// A shape that `out` may have: `rows` of the shape `row`, or with kNoRows that shape itself.
struct Form {
  static constexpr size_t kNoRows = ~size_t{0};

  bool fits(const Array& array) const {
    const Lengths lengths = array.lengths();
    if (rows == kNoRows) return std::ranges::equal(lengths, row);
    return !lengths.empty() && size_t(lengths[0]) == rows &&
           std::ranges::equal(lengths.subspan(1), row);
  }

  nb::tuple shape() const {
    nb::list lengths;
    if (rows != kNoRows) lengths.append(rows);
    for (const npy_intp length : row) lengths.append(length);
    return nb::tuple(lengths);
  }

  size_t rows;
  Lengths row;
};

Array output_for(PyObject* out, const Array& source, Form form, std::optional<Form> other = {}) {
  if (out == Py_None) return new_array(*source.dtype, form.rows, form.row);
  Array output = writable("out", out);
  if (output.dtype != source.dtype) {
    reject("out has dtype {}; allowed: {}, as x has", output.numpy().attr("dtype"),
           source.numpy().attr("dtype"));
  }
  if (form.fits(output) || (other && other->fits(output))) return output;
  const bool has_other = other && !other->shape().equal(form.shape());
  reject(has_other ? "out has shape {}; allowed: {} or {}" : "out has shape {}; allowed: {}",
         output.shape(), form.shape(), other.value_or(form).shape());
}

[[noreturn]] void reject_overlap(const auto& allowed) {
  reject("out overlaps x; allowed: separate memory, or {}", allowed);
}

// Whether the arrays overlap, which they may only with `part` as this rank's rows.
bool is_own_block(const Array& part, const Array& joined, const Blocks& blocks, Position position) {
  if (!overlap(part, joined)) return false;
  const bool is_stacked = joined.rows() != blocks.before(position.ranks);
  const size_t first = is_stacked ? position.rank : blocks.before(position.rank);
  const size_t rows = is_stacked ? 1 : blocks.of(position.rank);
  if (is_rows_of(part, joined, first, rows)) return true;
  reject_overlap(
      nb::str("the smaller as rows {} to {} of the larger").format(first, first + rows - 1));
}

nb::handle result_of(const Arguments& arguments, const Array& output) {
  return arguments.out == Py_None ? nb::handle(output.owner) : nb::handle(arguments.out);
}

nb::object run_reduction(Caller& caller, OperationKind kind, int32_t root,
                         const Arguments& arguments) {
  Collective call{kind, root, arguments.algorithm};
  if (!PyArray_CheckExact(arguments.x) && is_number(arguments.x)) {
    return reduce_number(caller, std::move(call), arguments);
  }
  const bool has_output = has_result(caller, call);
  const bool overwrites = has_output && arguments.out == Py_None;
  const Array source = overwrites ? writable("x", arguments.x, ", or pass out= for the result")
                                  : readable("x", arguments.x);
  Array output;
  nb::handle result = Py_None;
  call.input = source;
  if (overwrites) {
    call.output = source, call.is_in_place = true, result = arguments.x;
  } else if (has_output) {
    output = output_for(arguments.out, source, {Form::kNoRows, source.lengths()});
    call.output = output, call.is_in_place = overlap(source, output), result = arguments.out;
    if (call.is_in_place && !is_rows_of(source, output, 0, output.rows()))
      reject_overlap("x itself");
  }
  call.dtype = source.dtype;
  call.op = read_op(arguments.op, *source.dtype);
  call.counts.each = source.size;
  return run(caller, call, is_true(arguments.async_op), result);
}

nb::object run_gather(Caller& caller, OperationKind kind, int32_t root,
                      const Arguments& arguments) {
  Collective call{kind, root, arguments.algorithm};
  const Position position(caller, root);
  const auto [rank, ranks, has_result] = position;
  if (!PyArray_CheckExact(arguments.x) && is_number(arguments.x)) {
    Rows rows;
    if (arguments.counts != Py_None) read_rows("counts", arguments.counts, ranks, rows);
    if (std::ranges::count(rows, 1) != std::ssize(rows)) {
      reject("counts is {}; allowed with a number: 1 for each rank", rows);
    }
    return gather_number(caller, std::move(call), arguments);
  }
  const Array source = readable("x", arguments.x);
  Blocks blocks = own_and_others(source, arguments.counts, ranks);
  if (blocks.of(rank) != source.rows()) {
    reject("counts[{0}] is {1}; allowed: {2}, the rows of x on rank {0}", rank, blocks.of(rank),
           source.rows());
  }
  Array output;
  nb::handle result = Py_None;
  if (has_result) {
    std::optional<Form> stacked;
    if (std::ranges::count(blocks.table, source.rows()) == std::ssize(blocks.table)) {
      stacked = {ranks, source.lengths()};
    }
    output = output_for(arguments.out, source, {blocks.before(ranks), source.row()}, stacked);
    call.output = output, result = result_of(arguments, output);
    call.is_in_place = arguments.out != Py_None && is_own_block(source, output, blocks, position);
  }
  call.input = source, call.dtype = source.dtype;
  call.counts = std::move(blocks).counts(source.row());
  return run(caller, call, is_true(arguments.async_op), result);
}

nb::object receive_scattered(Caller& caller, Collective call, const Arguments& arguments) {
  const auto [rank, ranks, _] = Position(caller);
  if (arguments.out == Py_None)
    reject("out is None; allowed off the root: the array to receive into");
  const Array output = writable("out", arguments.out);
  Blocks blocks = own_and_others(output, arguments.counts, ranks);
  if (blocks.of(rank) != output.rows()) {
    reject("out has shape {}; allowed: {}, as counts[{}] says", output.shape(),
           Form{blocks.of(rank), output.row()}.shape(), rank);
  }
  call.output = output, call.dtype = output.dtype;
  call.counts = std::move(blocks).counts(output.row());
  return run(caller, call, is_true(arguments.async_op), arguments.out);
}

nb::object run_scatter(Caller& caller, OperationKind kind, int32_t root,
                       const Arguments& arguments) {
  Collective call{kind, root, arguments.algorithm};
  const Position position(caller, root);
  if (!position.is_root) return receive_scattered(caller, std::move(call), arguments);
  const Array source = readable("x", arguments.x);
  Blocks blocks = split(source, "counts", arguments.counts, position.ranks);
  const size_t rows = blocks.of(position.rank);
  std::optional<Form> unstacked;
  if (rows == 1) unstacked = {Form::kNoRows, source.row()};
  const Array output = output_for(arguments.out, source, {rows, source.row()}, unstacked);
  call.input = source, call.output = output, call.dtype = source.dtype;
  call.is_in_place = arguments.out != Py_None && is_own_block(output, source, blocks, position);
  if (kind == OperationKind::reduce_scatter) call.op = read_op(arguments.op, *source.dtype);
  call.counts = std::move(blocks).counts(source.row());
  return run(caller, call, is_true(arguments.async_op), result_of(arguments, output));
}

// The table has what this rank sends, and gets a second row with what it receives.
void exchange_counts(Caller& caller, Rows& table) {
  static const DType& kCount = *new DType("count", sizeof(uint64_t));
  const size_t ranks = table.size(), bytes = ranks * sizeof(uint64_t);
  table.resize(2 * ranks);
  run(caller,
      {.kind = OperationKind::all_to_all,
       .dtype = &kCount,
       .counts = {1},
       .input = {table.data(), bytes},
       .output = {table.data() + ranks, bytes}},
      false, Py_None);
  caller.owes_call();
}

}  // namespace

nb::object all_reduce(Caller& caller, const Arguments& arguments) {
  return run_reduction(caller, OperationKind::all_reduce, -1, arguments);
}

nb::object reduce(Caller& caller, const Arguments& arguments) {
  return run_reduction(caller, OperationKind::reduce, read_root(caller, arguments.root), arguments);
}

nb::object scan(Caller& caller, const Arguments& arguments) {
  return run_reduction(caller, OperationKind::scan, -1, arguments);
}

nb::object exscan(Caller& caller, const Arguments& arguments) {
  return run_reduction(caller, OperationKind::exscan, -1, arguments);
}

nb::object broadcast(Caller& caller, const Arguments& arguments) {
  Collective call{OperationKind::broadcast, read_root(caller, arguments.root), arguments.algorithm};
  const bool is_root = Position(caller, call.root).is_root;
  if (!PyArray_CheckExact(arguments.x) &&
      (is_number(arguments.x) || (!is_root && arguments.x == Py_None))) {
    return broadcast_number(caller, std::move(call), arguments);
  }
  const Array array =
      is_root ? readable("x", arguments.x) : writable("x", arguments.x, ", except on the root");
  (is_root ? call.input : call.output) = array;
  call.dtype = array.dtype;
  call.counts.each = array.size;
  return run(caller, call, is_true(arguments.async_op), arguments.x);
}

nb::object all_gather(Caller& caller, const Arguments& arguments) {
  return run_gather(caller, OperationKind::all_gather, -1, arguments);
}

nb::object gather(Caller& caller, const Arguments& arguments) {
  return run_gather(caller, OperationKind::gather, read_root(caller, arguments.root), arguments);
}

nb::object reduce_scatter(Caller& caller, const Arguments& arguments) {
  return run_scatter(caller, OperationKind::reduce_scatter, -1, arguments);
}

nb::object scatter(Caller& caller, const Arguments& arguments) {
  return run_scatter(caller, OperationKind::scatter, read_root(caller, arguments.root), arguments);
}

nb::object all_to_all(Caller& caller, const Arguments& arguments) {
  const auto [rank, ranks, _] = Position(caller);
  const Array source = readable("x", arguments.x);
  Blocks blocks = split(source, "send_counts", arguments.counts, ranks);
  Rows& table = blocks.table;
  if (arguments.recv_counts != Py_None) {
    table.resize(ranks, blocks.each);
    read_rows("recv_counts", arguments.recv_counts, ranks, table);
    if (table[ranks + rank] != table[rank]) {
      reject("recv_counts[{0}] is {1}; allowed: {2}, the rows that rank {0} sends to itself", rank,
             table[ranks + rank], table[rank]);
    }
  } else if (!table.empty()) {
    exchange_counts(caller, table);
  }
  const Array output =
      output_for(arguments.out, source, {blocks.before(ranks, ranks), source.row()});
  Collective call{OperationKind::all_to_all, -1, arguments.algorithm, source.dtype};
  call.input = source, call.output = output;
  call.is_in_place = arguments.out != Py_None && overlap(source, output);
  const auto received = table.begin() + table.size() / 2;
  if (call.is_in_place && !(std::equal(table.begin(), received, received) &&
                            is_rows_of(source, output, 0, output.rows()))) {
    reject_overlap("x itself, if send_counts and recv_counts are equal");
  }
  call.counts = std::move(blocks).counts(source.row(), true);
  return run(caller, call, is_true(arguments.async_op), result_of(arguments, output));
}

nb::object barrier(Caller& caller, const Arguments& arguments) {
  return run(caller, {OperationKind::barrier, -1, arguments.algorithm}, is_true(arguments.async_op),
             Py_None);
}

}  // namespace plait
