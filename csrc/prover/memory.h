// Every array as a row of intervals, each with its value and its last accesses.
//
// In place, input and output are two names for one array. To cover ranks whose buffers lie apart in
// the same pass, an interval notes under which names it is *current*: those whose buffer would hold
// the same value if it were separate. If every read uses a current name, every task reads the same
// values in every mix of layouts.
#pragma once

#include "flow.h"
#include "values.h"

namespace plait::prover {

// An interval of a rank's output at the end.
struct Result {
  int64_t rank, start, length;
  Value value;
  int64_t prefix;  // see Values::prefix
  int64_t writer;
  int64_t is_current;
};

class Memory {
 public:
  // `flow` may be null.
  Memory(const Plan& plan, const Lanes& lanes, Links& links, Values& values, Faults& faults,
         Flow* flow);

  // Runs a copy or reduce. Returns the contributions in what it wrote, or kNone if they vary.
  int64_t run(int task, const Clock& clock);
  void exit(int rank, const Clock& clock);
  void add_results(int rank, Vector<Result>& results);

 private:
  struct Interval {
    Value value;         // of position 0, were the interval to reach that far
    unsigned names = 0;  // a bit per buffer under which it is current
    Access write;
    Vector<Access> reads;  // since the write; none of them precedes another
  };
  using Array = Map<int64_t, Interval>;

  // Consecutive units of a task's slices; `end` counts from the start of the slice.
  struct Piece {
    int64_t end;
    Value value;  // of the slice's first unit, were the piece to reach that far
  };

  void each_interval(const Slice& part, auto visit);
  void check_call_bounds(int task, const Slice& part, const Clock& clock);
  bool overlaps_itself(int task);
  void read(int task, const Slice& part, const Clock& clock);
  void combine(int64_t length);
  void write(int task, const Slice& part, const Clock& clock);
  void write_unknown(int task, const Slice& part, const Clock& clock);

  const Plan& plan_;
  const Lanes& lanes_;
  Links& links_;
  Values& values_;
  Faults& faults_;
  Flow* flow_;
  Vector<Array> arrays_;
  Vector<bool> exited_;

  // Working space of the running task.
  Vector<Piece> read_pieces_, pieces_;
  Vector<size_t> cursors_;  // per source, into read_pieces_
  Vector<Value> operands_;
  Vector<std::array<int64_t, 4>> extents_;
};

}  // namespace plait::prover
