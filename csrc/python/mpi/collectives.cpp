// MPI's collectives on buffers, each as one of Plait's.
//
// Those that reduce nothing move bytes, since ranks may describe the same data by different
// datatypes. A buffer with holes passes through the bounce buffer, as a strided array does.
#include <sched.h>

#include <numeric>

#include "python/gil.hpp"
#include "python/mpi/context.hpp"

namespace plait::mpi {
namespace {

using Form = Buffer::Form;

// Peers are seldom later than this. Waiting for them spares them the wait for the progress thread.
constexpr auto kBeforeRunningAhead = std::chrono::microseconds(300);

Form read_form(PyObject* form) { return Form(integer(form)); }

Side side_of(const Buffer& buffer, std::unique_ptr<Noncontiguous>& scattered) {
  const auto start = buffer.contiguous_start();
  const size_t bytes = buffer.bytes();
  if (!start && bytes) scattered = buffer.type_map();
  return {start.value_or(nullptr), bytes, buffer.owner};
}

// Where the one block of the smaller buffer starts in the larger, when a call is in place.
ptrdiff_t own_offset(const Caller& caller, const Buffer& larger, const Buffer& smaller) {
  size_t offset = 0;
  for (size_t at = 0; larger.blocks() > smaller.blocks() && at < caller.rank; ++at) {
    offset += larger[at].bytes();
  }
  return offset;
}

void fill(Caller& caller, Collective& call, const Buffer& input, const Buffer& output,
          Operation& operation) {
  const Side& in = call.input = side_of(input, operation.strided[0]);
  const Side& out = call.output = side_of(output, operation.strided[1]);
  if (in.data && out.data && in.bytes && out.bytes && in.data < out.data + out.bytes &&
      out.data < in.data + in.bytes) {
    const ptrdiff_t distance =
        own_offset(caller, input, output) - own_offset(caller, output, input);
    const auto& table = call.counts.table;
    const auto received = table.begin() + table.size() / 2;
    call.is_in_place =
        out.data - in.data == distance &&
        (call.kind != OperationKind::all_to_all || std::equal(table.begin(), received, received));
    // MPI puts this result at the start of the input. No round writes what a later one reads.
    call.needs_bounce_buffer =
        !call.is_in_place && call.kind == OperationKind::reduce_scatter && in.data == out.data;
    if (!call.is_in_place && !call.needs_bounce_buffer) {
      fail("ERR_BUFFER", "sendbuf overlaps recvbuf; allowed: separate memory, or IN_PLACE");
    }
  }
  prepare(caller.engine, call, operation);
}

// Whether the call has ended.
bool waits_briefly(Engine& engine, const Request& request, size_t backlog) {
  const WithoutGil released;
  const auto deadline = Clock::now() + (backlog < 2 ? kBeforeRunningAhead : Clock::duration());
  while (!request.done() && !engine.stopped()) {
    if (engine.advance()) continue;
    if (Clock::now() > deadline) break;
    sched_yield();
  }
  return request.done();
}

// For a rank whose output, if it has one, is a copy of its input from `own_offset` on.
void run_ahead(Caller& caller, Collective& call, const Buffer& input, const Buffer& output) {
  PyEngine& engine = caller.engine;
  Backlog& backlog = caller.context.backlog;
  const auto operation = std::make_shared<Operation>(*engine.engine);
  fill(caller, call, input, output, *operation);
  engine.record(*operation, Trace::Phase::call, caller.began);
  const size_t earlier = backlog.size(), bytes = call.input.bytes + call.output.bytes;
  engine.start(*operation, earlier < 2);
  if (!operation->request.done() && !waits_briefly(*engine.engine, operation->request, earlier) &&
      backlog.has_room(bytes)) {
    nb::object copy = checked(PyBytes_FromStringAndSize(nullptr, std::max<size_t>(bytes, 1)));
    auto* const memory = reinterpret_cast<std::byte*>(PyBytes_AS_STRING(copy.ptr()));
    if (engine.engine->detach(operation->invocation, memory)) {
      if (call.output.bytes && !call.is_in_place) {
        output.scatter(memory + own_offset(caller, input, output), call.output.bytes);
      }
      operation->keep_only(std::move(copy));
      return backlog.add(Work::adopt(caller, operation), bytes);
    }
  }
  if (!operation->request.done()) engine.wait(*operation, false);
  caller.began = engine.record_end(*operation);
}

nb::object start(Caller& caller, Collective& call, const Buffer& input, const Buffer& output,
                 bool is_async) {
  const bool needs_no_peer = !output.blocks() ||
                             (call.kind == OperationKind::scatter && input.blocks()) ||
                             (call.kind == OperationKind::scan && caller.rank == 0);
  if (is_async || !needs_no_peer || call.counts.largest() * call.dtype->bytes > kSmallBytes) {
    return run(caller, is_async, Py_None,
               [&](Operation& operation) { fill(caller, call, input, output, operation); });
  }
  run_ahead(caller, call, input, output);
  return nb::none();
}

nb::str describe(const Block& block) {
  const DType* const signature = block.type->signature;
  return nb::str("{} bytes of {}")
      .format(block.bytes(), signature ? signature->name() : nb::str("raw data"));
}

// What a rank sends to itself passes no check of the executor's.
void require_match(const Caller& caller, const Block& sent, const Block& expected) {
  const DType *const one = sent.type->signature, *const other = expected.type->signature;
  const bool has_size = sent.bytes() == expected.bytes();
  if (has_size && (one == other || !one || !other || !sent.bytes())) return;
  fail(has_size                          ? "ERR_TYPE"
       : sent.bytes() > expected.bytes() ? "ERR_TRUNCATE"
                                         : "ERR_COUNT",
       "rank {} sends {} to itself, and expects {}", caller.rank, describe(sent),
       describe(expected));
}

void append_sizes(const Buffer& buffer, std::vector<uint64_t>& table) {
  for (size_t at = 0; at < buffer.blocks(); ++at) table.push_back(buffer[at].bytes());
}

// A user's op is Python, which the executor cannot call.
nb::object reduce_in_python(Caller& caller, OperationKind kind, Object sendbuf, Object recvbuf,
                            Object op, Object detail, Object is_async) {
  return hook("reduce_with_function")(caller.self, kOperationNames[size_t(kind)],
                                      nb::handle(sendbuf), nb::handle(recvbuf), nb::handle(op),
                                      nb::handle(detail), nb::handle(is_async));
}

// For all but reduce_scatter.
nb::object run_reduction(Caller& caller, OperationKind kind, Object sendbuf, Object recvbuf,
                         Object op, Object given_root, Object is_async) {
  const int32_t root = kind == OperationKind::reduce ? read_root(caller, given_root) : -1;
  const bool has_recvbuf = root < 0 || size_t(root) == caller.rank;
  if (!has_recvbuf && sendbuf != Py_None && is_in_place(sendbuf)) {
    fail("ERR_BUFFER", "sendbuf is IN_PLACE on rank {}; allowed only on the root", caller.rank);
  }
  const bool overwrites = has_recvbuf && is_in_place(sendbuf);
  const bool has_result = has_recvbuf && (kind != OperationKind::exscan || caller.rank);
  Buffer output = has_result ? Buffer(recvbuf, true) : Buffer();
  Buffer input = overwrites && has_result ? output : Buffer(overwrites ? recvbuf : sendbuf, false);
  const uint8_t index = op_index(op);
  prepare_reduction(input, output, input[0].count, input[0].count, index, op);
  if (!index) return reduce_in_python(caller, kind, sendbuf, recvbuf, op, given_root, is_async);
  const DType* const element = input[0].type->element;
  Collective call{.kind = kind,
                  .root = root,
                  .dtype = element,
                  .op = index,
                  .counts = {input.bytes() / element->bytes}};
  return start(caller, call, input, output, is_true(is_async));
}

}  // namespace

uint8_t op_index(PyObject* op) {
  static const nb::handle kind = hook("Op").release();
  const nb::object state = state_of(op, kind);
  if (!state.is_valid()) refuse(PyExc_TypeError, "op is {!r}; allowed: an MPI.Op", nb::handle(op));
  const int64_t index = integer(PyTuple_GET_ITEM(state.ptr(), 0));  // of an OpState
  if (size_t(index) >= kOpNames.size())
    fail("ERR_OP", "{!r} cannot reduce buffers", nb::handle(op));
  return index;
}

Kernel prepare_reduction(Buffer& input, Buffer& output, size_t input_count, size_t output_count,
                         uint8_t index, PyObject* op) {
  const auto count_of = [](const Buffer& buffer) { return buffer.blocks() * buffer[0].count; };
  if (count_of(input) != input_count || (output.blocks() && count_of(output) != output_count)) {
    const bool is_input = count_of(input) != input_count;
    refuse(PyExc_ValueError, "the count of {} is {}; allowed: {}", is_input ? "sendbuf" : "recvbuf",
           count_of(is_input ? input : output), is_input ? input_count : output_count);
  }
  const Datatype *const type = input[0].type, *const other =
                                                  output.blocks() ? output[0].type : type;
  if (type != other && (type->element != other->element || type->size != other->size ||
                        (!type->element && type->signature != other->signature))) {
    refuse(PyExc_ValueError, "the datatypes of sendbuf and recvbuf differ: {} and {}",
           nb::handle(type->object), nb::handle(other->object));
  }
  if (!index) return nullptr;
  input.pad();
  if (output.blocks()) output.pad();
  const DType* const element = input[0].type->element;
  if (!element || !element->kernels[index]) {
    fail("ERR_OP", "{!r} is not defined for {}", nb::handle(op), nb::handle(type->object));
  }
  return element->kernels[index];
}

int32_t read_root(const Caller& caller, PyObject* given) {
  const int64_t root = integer(given);
  if (size_t(root) >= caller.ranks)
    fail("ERR_ROOT", "root is {}; allowed: 0 to {}", root, caller.ranks - 1);
  return root;
}

nb::object move(Caller& caller, OperationKind kind, int32_t root, const Buffer& input,
                const Buffer& output, bool is_async, const DType* label) {
  static const DType& kByte = *new DType("byte", 1);
  Collective call{.kind = kind, .root = root, .dtype = label ? label : &kByte};
  call.datatypes = {input.signature(), output.signature()};
  if (input.blocks() && output.blocks()) {
    const auto own = [&](const Buffer& it) { return it[it.blocks() > 1 ? caller.rank : 0]; };
    require_match(caller, own(input), own(output));
  }
  const Buffer& larger = input.blocks() > output.blocks() ? input : output;
  auto& table = call.counts.table;
  if (kind == OperationKind::all_to_all && !(input.is_regular() && output.is_regular())) {
    table.reserve(2 * caller.ranks);
    append_sizes(input, table), append_sizes(output, table);
  } else if (larger.is_regular()) {
    call.counts.each = larger[0].bytes();
  } else {
    table.reserve(caller.ranks);
    append_sizes(larger, table);
    if (call.counts.are_equal()) call.counts = {table[0]};
  }
  return start(caller, call, input, output, is_async);
}

nb::object barrier(Caller& caller, Object is_async) {
  return run(caller, Collective{OperationKind::barrier}, is_true(is_async), Py_None);
}

nb::object broadcast(Caller& caller, Object spec, Object given_root, Object is_async) {
  const int32_t root = read_root(caller, given_root);
  const bool is_root = size_t(root) == caller.rank;
  const Buffer buffer(spec, !is_root), none;
  return move(caller, OperationKind::broadcast, root, is_root ? buffer : none,
              is_root ? none : buffer, is_true(is_async));
}

nb::object gather(Caller& caller, Object sendbuf, Object recvbuf, Object given_root, Object form,
                  Object is_async) {
  const int32_t root = read_root(caller, given_root);
  const bool is_root = size_t(root) == caller.rank;
  const Buffer output = is_root ? Buffer(recvbuf, true, caller.ranks, read_form(form)) : Buffer();
  const Buffer input = is_root && is_in_place(sendbuf) ? output.only(root) : Buffer(sendbuf, false);
  return move(caller, OperationKind::gather, root, input, output, is_true(is_async));
}

nb::object scatter(Caller& caller, Object sendbuf, Object recvbuf, Object given_root, Object form,
                   Object is_async) {
  const int32_t root = read_root(caller, given_root);
  const bool is_root = size_t(root) == caller.rank;
  const Buffer input = is_root ? Buffer(sendbuf, false, caller.ranks, read_form(form)) : Buffer();
  Buffer output;
  if (!is_root || !is_in_place(recvbuf)) {
    output = Buffer(recvbuf, true);
  } else if (input.contiguous_start()) {
    output = input.only(root);
  } else {  // The bounce buffer would write the root's own block, and that may be read-only.
    const size_t bytes = input[root].bytes();
    nb::object spare = checked(PyByteArray_FromStringAndSize(nullptr, bytes));
    output = Buffer::of_bytes(spare, PyByteArray_AS_STRING(spare.ptr()), bytes);
  }
  return move(caller, OperationKind::scatter, root, input, output, is_true(is_async));
}

nb::object all_gather(Caller& caller, Object sendbuf, Object recvbuf, Object form,
                      Object is_async) {
  const Buffer output(recvbuf, true, caller.ranks, read_form(form));
  const Buffer input = is_in_place(sendbuf) ? output.only(caller.rank) : Buffer(sendbuf, false);
  return move(caller, OperationKind::all_gather, -1, input, output, is_true(is_async));
}

nb::object all_to_all(Caller& caller, Object sendbuf, Object recvbuf, Object form,
                      Object is_async) {
  if (is_in_place(sendbuf)) {
    const Buffer both(recvbuf, true, caller.ranks, read_form(form));
    return move(caller, OperationKind::all_to_all, -1, both, both, is_true(is_async));
  }
  const Buffer input(sendbuf, false, caller.ranks, read_form(form));
  const Buffer output(recvbuf, true, caller.ranks, read_form(form));
  return move(caller, OperationKind::all_to_all, -1, input, output, is_true(is_async));
}

nb::object reduce(Caller& caller, Object sendbuf, Object recvbuf, Object op, Object root,
                  Object is_async) {
  return run_reduction(caller, OperationKind::reduce, sendbuf, recvbuf, op, root, is_async);
}

nb::object all_reduce(Caller& caller, Object sendbuf, Object recvbuf, Object op, Object is_async) {
  return run_reduction(caller, OperationKind::all_reduce, sendbuf, recvbuf, op, Py_None, is_async);
}

nb::object scan(Caller& caller, Object sendbuf, Object recvbuf, Object op, Object is_exclusive,
                Object is_async) {
  const OperationKind kind = is_true(is_exclusive) ? OperationKind::exscan : OperationKind::scan;
  return run_reduction(caller, kind, sendbuf, recvbuf, op, Py_None, is_async);
}

nb::object reduce_scatter(Caller& caller, Object sendbuf, Object recvbuf, Object given_counts,
                          Object op, Object is_async) {
  const bool overwrites = is_in_place(sendbuf), has_counts = given_counts != Py_None;
  Buffer input(overwrites ? recvbuf : sendbuf, overwrites, has_counts ? 1 : caller.ranks);
  std::vector<uint64_t> counts;
  if (has_counts) {
    for (nb::handle count : nb::handle(given_counts)) {
      if (integer(count.ptr()) < 0) fail("ERR_COUNT", "a count is {}; allowed: 0 or more", count);
      counts.push_back(integer(count.ptr()));
    }
    if (counts.size() != caller.ranks) {
      refuse(PyExc_ValueError, "there are {} recvcounts; allowed: {}", counts.size(), caller.ranks);
    }
  }
  const size_t own = has_counts ? counts[caller.rank] : input[0].count;
  const size_t total = has_counts ? std::reduce(counts.begin(), counts.end()) : own * caller.ranks;
  Buffer output = overwrites ? Buffer() : Buffer(recvbuf, true);
  const uint8_t index = op_index(op);
  prepare_reduction(input, output, total, own, index, op);
  if (!index) {
    return reduce_in_python(caller, OperationKind::reduce_scatter, sendbuf, recvbuf, op,
                            given_counts, is_async);
  }
  const Datatype* const type = input[0].type;
  if (overwrites) output = Buffer(input.owner, {input[0].address, own, type});
  const size_t elements = type->size / type->element->bytes;
  Collective call{.kind = OperationKind::reduce_scatter,
                  .dtype = type->element,
                  .op = index,
                  .counts = {own * elements}};
  if (has_counts) {
    input.split(counts);
    for (uint64_t& count : counts) count *= elements;
    if (Counts uneven{0, std::move(counts)}; !uneven.are_equal()) call.counts = std::move(uneven);
  }
  return start(caller, call, input, output, is_true(is_async));
}

}  // namespace plait::mpi
