// Python numbers and NumPy scalars as operands.
//
// Ranks may pass numbers of different types, and a sum of integers may outgrow any dtype. So a
// number travels as a record that names its type, and whoever gets the result works it out from all
// records. A reduction carries them in a table with a row for each rank, where the other ranks have
// zeros.
#include <cstring>

#include "python/collective.hpp"

namespace plait {
namespace {

using TypeName = std::array<char, 16>;

// Python's own types have capitals, to tell them from NumPy's.
constexpr TypeName kBool{"Bool"}, kInt{"Int"}, kLong{"Long"}, kFloat{"Float"}, kComplex{"Complex"};

struct Record {
  template <class T>
  T as() const {
    T number;
    std::memcpy(&number, value, sizeof number);
    return number;
  }
  void set(const TypeName& name, const auto& number) {
    *this = {name};
    std::memcpy(value, &number, sizeof number);
  }
  bool is_numpy() const { return type[0] < 'A' || type[0] > 'Z'; }
  bool is_integer() const { return type == kInt || type == kBool || type == kLong; }

  TypeName type;
  std::byte value[48];
};
using Records = std::span<Record>;

const DType& record_dtype() {
  static const DType* const dtype = [] {
    auto* made = new DType("number", sizeof(Record));
    std::fill(made->kernels.begin() + 1, made->kernels.end(), find_kernel("uint8", "or"));
    return made;
  }();
  return *dtype;
}

const DType& builtin_dtype(int type_number) {
  const nb::object descr =
      nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type_number)));
  return dtype_of(reinterpret_cast<PyArray_Descr*>(descr.ptr()), "x");
}

// That in which it reduces. Python's integers need none.
const DType* dtype_for(const Record& record) {
  static const DType &floats = builtin_dtype(NPY_FLOAT64),
                     &complexes = builtin_dtype(NPY_COMPLEX128);
  if (record.type == kFloat) return &floats;
  if (record.type == kComplex) return &complexes;
  if (!record.is_numpy()) return nullptr;
  static std::pair<TypeName, const DType*> recent{};
  if (recent.first != record.type) {
    const nb::object descr =
        support("as_dtype")(nb::str(record.type.data(), strnlen(record.type.data(), 16)));
    recent = {record.type, &dtype_of(reinterpret_cast<PyArray_Descr*>(descr.ptr()), "x")};
  }
  return recent.second;
}

Record encode(PyObject* number) {
  Record record{};
  if (PyFloat_CheckExact(number)) {
    record.set(kFloat, PyFloat_AS_DOUBLE(number));
  } else if (PyLong_Check(number)) {
    int overflow;
    record.set(PyBool_Check(number) ? kBool : kInt,
               PyLong_AsLongLongAndOverflow(number, &overflow));
    if (!overflow) return record;
    record.type = kLong;
    const nb::bytes bytes(support("integer_to_bytes")(nb::handle(number), sizeof record.value));
    std::memcpy(record.value, bytes.c_str(), sizeof record.value);
  } else if (PyArray_IsScalar(number, Generic)) {
    const nb::object object = checked(PyArray_FromScalar(number, nullptr));
    const Array array = readable("x", object.ptr());
    record.type = array.dtype->scalar_name;
    std::memcpy(record.value, array.data(), std::min(array.bytes(), sizeof record.value));
  } else if (PyFloat_Check(number)) {
    record.set(kFloat, PyFloat_AS_DOUBLE(number));
  } else if (PyComplex_Check(number)) {
    record.set(kComplex, PyComplex_AsCComplex(number));
  } else {
    reject("the ranks passed scalars of different types, such as {!r}; allowed together: numbers",
           nb::handle(number));
  }
  return record;
}

nb::object decode(const Record& record) {
  if (record.type == kFloat) return nb::float_(record.as<double>());
  if (record.type == kInt) return nb::int_(record.as<int64_t>());
  if (record.type == kBool) return nb::bool_(record.as<int64_t>());
  if (record.type == kComplex) return checked(PyComplex_FromCComplex(record.as<Py_complex>()));
  if (record.type == kLong)
    return support("integer_from_bytes")(nb::bytes(record.value, sizeof record.value));
  auto* descr = reinterpret_cast<PyArray_Descr*>(dtype_for(record)->object);
  return checked(PyArray_Scalar(const_cast<std::byte*>(record.value), descr, nullptr));
}

// Gives all records one type, or else leaves them all Python's integers. NumPy scalars keep their
// dtype only if all have the same.
void unify(Records records) {
  const auto differs = [&](const Record& record) { return record.type != records[0].type; };
  if (std::ranges::none_of(records, differs)) return;
  for (Record& record : records) {
    if (record.is_numpy()) record = encode(decode(record).attr("item")().ptr());
  }
  if (std::ranges::all_of(records, &Record::is_integer)) return;
  const bool is_complex = std::ranges::count(records, kComplex, &Record::type);
  for (Record& record : records) {
    const Py_complex number = PyComplex_AsCComplex(decode(record).ptr());
    if (PyErr_Occurred()) throw nb::python_error();
    is_complex ? record.set(kComplex, number) : record.set(kFloat, number.real);
  }
}

nb::object reduce_integers(Records records, std::string_view op) {
  const bool adds = op == "sum" || op == "avg";
  const binaryfunc combine = adds           ? PyNumber_Add
                             : op == "prod" ? PyNumber_Multiply
                             : op == "and"  ? PyNumber_And
                             : op == "or"   ? PyNumber_Or
                             : op == "xor"  ? PyNumber_Xor
                                            : nullptr;
  nb::object total = decode(records[0]);
  if (adds || op == "prod")
    total = checked(PyNumber_Positive(total.ptr()));  // a bool becomes an int
  for (const Record& record : records.subspan(1)) {
    const nb::object next = decode(record);
    if (combine) {
      total = checked(combine(total.ptr(), next.ptr()));
    } else if (op == "max" ? next > total : next < total) {
      total = next;
    }
  }
  return op == "avg" ? total / nb::int_(records.size()) : total;
}

nb::object reduced(Records records, uint8_t op) {
  unify(records);
  const DType* dtype = dtype_for(records[0]);
  if (!dtype) return reduce_integers(records, kOpNames[op]);
  // The kernels give the bits that arrays would, whatever this thread's floating-point mode.
  std::vector<const std::byte*> sources;
  sources.reserve(records.size());
  for (const Record& record : records) sources.push_back(record.value);
  Record total{records[0].type};
  std::byte* const destination = total.value;
  dtype->kernels[op]({sources.data(), sources.size(), &destination, 1, dtype->bytes,
                      op == kAverage ? records.size() : 1});
  return decode(total);
}

// Integers that no int64 holds give an array of Python's integers.
nb::object gathered(Records records) {
  unify(records);
  if (std::ranges::count(records, kLong, &Record::type)) {
    nb::list values;
    for (const Record& record : records) values.append(decode(record));
    return checked(PyArray_FROM_OT(values.ptr(), NPY_OBJECT));
  }
  const DType* dtype = dtype_for(records[0]);
  if (!dtype)
    dtype = &builtin_dtype(std::ranges::count(records, kInt, &Record::type) ? NPY_INT64 : NPY_BOOL);
  const Array array = new_array(*dtype, records.size(), {});
  for (std::byte* to = array.data(); const Record& record : records) {
    to = std::copy_n(record.value, dtype->bytes, to);
  }
  return array.owner;
}

// Zeroed records, in memory that an operation can keep.
struct Table {
  explicit Table(size_t count)
      : owner(checked(PyByteArray_FromStringAndSize(nullptr, count * sizeof(Record)))),
        records(reinterpret_cast<Record*>(PyByteArray_AS_STRING(owner.ptr())), count) {
    std::ranges::fill(records, Record{});
  }

  Side side(size_t first, size_t count) const {
    return {&records[first], count * sizeof(Record), owner};
  }

  nb::object owner;
  Records records;
};

// Puts a result into `out`, if there is one.
struct Delivery {
  Delivery(PyObject* out, nb::handle shape)
      : deliver(out == Py_None
                    ? nb::object()
                    : support("delivery")(nb::handle(out), writable("out", out).numpy(), shape)) {}

  nb::object operator()(nb::object result) const {
    return deliver.is_valid() ? deliver(result) : result;
  }

  nb::object deliver;
};

// How many ranks, from rank 0 on, are in this rank's result of a reduction.
size_t contributors(const Caller& caller, OperationKind kind) {
  const Engine& engine = *caller.engine.engine;
  if (kind == OperationKind::scan) return engine.rank() + 1;
  return kind == OperationKind::exscan ? engine.rank() : engine.ranks();
}

// Every rank's record, in the table.
void set_up_gather(const Caller& caller, Collective& call, const Table& table, const Record& own) {
  const size_t rank = has_result(caller, call) ? caller.engine.engine->rank() : 0;
  table.records[rank] = own;
  call.dtype = &record_dtype(), call.counts.each = 1;
  call.input = table.side(rank, 1);
  if (has_result(caller, call))
    call.output = table.side(0, table.records.size()), call.is_in_place = true;
}

}  // namespace

// Beside the numbers, NumPy's scalars include strings and structures, which pass as 0-d arrays.
bool is_number(PyObject* x) {
  if (PyFloat_CheckExact(x) || PyLong_Check(x)) return true;
  if (PyArray_IsScalar(x, Generic)) return !PyArray_IsScalar(x, Flexible);
  return PyFloat_Check(x) || PyComplex_Check(x);
}

nb::object reduce_number(Caller& caller, Collective call, const Arguments& arguments) {
  const size_t rank = caller.engine.engine->rank(), ranks = caller.engine.engine->ranks();
  const Record own = encode(arguments.x);
  const DType* const own_dtype = dtype_for(own);
  const uint8_t op = call.op = read_op(arguments.op, own_dtype ? *own_dtype : record_dtype());
  const bool has_output = has_result(caller, call), is_async = is_true(arguments.async_op);
  const Delivery deliver(has_output ? arguments.out : Py_None, nb::tuple());
  call.is_in_place = has_output;

  if (call.algorithm != Py_None && !PyUnicode_Check(call.algorithm)) {
    // A user's plan decides how floats round, so the ranks first settle their dtype.
    const Table all(ranks);
    Collective first{OperationKind::all_gather};
    set_up_gather(caller, first, all, own);
    run(caller, first, false, Py_None);
    caller.owes_call();
    unify(all.records);
    if ((call.dtype = dtype_for(all.records[0]))) {
      call.counts.each = 1;
      call.input = {all.records[rank].value, call.dtype->bytes, all.owner};
      if (has_output) call.output = call.input;
      return run(caller, call, is_async, Py_None, [=](Operation&) {
        return has_output ? deliver(decode(all.records[rank])) : nb::none();
      });
    }
  }
  const Table table(ranks);
  table.records[rank] = own;
  const size_t count = contributors(caller, call.kind);
  call.dtype = &record_dtype(), call.counts.each = ranks;
  call.input = table.side(0, ranks);
  if (has_output) call.output = call.input;
  return run(caller, call, is_async, Py_None, [=](Operation&) {
    return has_output ? deliver(reduced(table.records.first(count), op)) : nb::none();
  });
}

nb::object broadcast_number(Caller& caller, Collective call, const Arguments& arguments) {
  const Table table(1);
  const bool is_root = has_result(caller, call);
  if (is_root) table.records[0] = encode(arguments.x);
  call.dtype = &record_dtype(), call.counts.each = 1;
  (is_root ? call.input : call.output) = table.side(0, 1);
  return run(caller, call, is_true(arguments.async_op), Py_None,
             [=](Operation&) { return decode(table.records[0]); });
}

nb::object gather_number(Caller& caller, Collective call, const Arguments& arguments) {
  const bool is_root = has_result(caller, call);
  const Table table(is_root ? caller.engine.engine->ranks() : 1);
  const Delivery deliver(is_root ? arguments.out : Py_None, nb::make_tuple(table.records.size()));
  set_up_gather(caller, call, table, encode(arguments.x));
  return run(caller, call, is_true(arguments.async_op), Py_None,
             [=](Operation&) { return is_root ? deliver(gathered(table.records)) : nb::none(); });
}

}  // namespace plait
