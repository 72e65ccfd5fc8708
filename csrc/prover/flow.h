// Decides which races and unwritten reads can reach a result.
//
// A unit of a task is *live* if a result, or a live unit, reads what it writes in this run. A
// *hazard* is a reason why a read may find something else in another run, or finds nothing: a write
// that is not ordered against it, or two last writes that are not ordered against each other. If no
// live unit and no result has a hazard, they read from the same writes in every run, and so nothing
// that the other units do can show.
//
// Memory forgets an access that a later one follows, which is enough to find some race. Here every
// read that races must be found, so none is forgotten. That is why this runs only after a fault.
//
// Where ranks may call in place or not, both layouts are traced and a unit is live if it is in
// either. What a read finds depends only on the layout of the rank that owns the memory, so that
// covers every mix.
#pragma once

#include "access.h"
#include "faults.h"

namespace plait::prover {

class Flow {
 public:
  Flow(const Plan& plan, Links& links);

  void run(int task, const Clock& clock);
  // A fault that Memory has found in these units of the task, counted from the start of its slices.
  void add_hazard(const Fault& fault, int64_t first_unit, int64_t units);
  // A race can also make Memory forget an access that outlasts the call. That is never harmless.
  void exit(int rank, const Clock& clock);
  void judge(Faults& harmful, Faults& harmless);

 private:
  struct Use : Access {
    int64_t origin = 0;    // where the slice begins in its array
    bool is_idle = false;  // the read of a copy that has no destination but its source
  };
  struct Interval {
    bool is_input = false;
    Vector<Use> writes;   // those that no other follows; the last is this run's
    int contest = kNone;  // the fault, if there are several
    Vector<Use> reads;    // all that no write has raced with yet
    size_t settled = 0;   // so many of them precede the last write
  };
  struct Layout {
    bool is_apart;
    Vector<Map<int64_t, Interval>> arrays;
  };
  // Of a task, or of the results if that is kNone.
  struct Units {
    int task;
    int64_t start, end;
  };
  struct Edge {
    Units reader;
    int writer;
    int64_t shift;  // from the reader's units to the writer's
  };
  struct Hazard {
    Units reader;
    int fault;
  };
  struct Visit {
    Access access;
    Slice part;
  };
  using Spans = Vector<std::pair<int64_t, int64_t>>;

  int64_t origin(const Layout& layout, const Slice& part) const;
  void each_interval(Layout& layout, const Slice& part, auto visit);
  void read(Layout& layout, const Use& use, const Slice& part, const Clock& clock);
  void write(Layout& layout, const Use& use, const Slice& part, const Clock& clock);
  void depend(Units reader, const Interval& interval, int64_t reader_origin);
  void race(Cause cause, const Use& reader, const Use& writer, Slice range, int64_t position);
  void read_results(Layout& layout);
  Vector<Spans> live_units() const;

  const Plan& plan_;
  Links& links_;
  Vector<Layout> layouts_;
  Vector<Vector<Visit>> visits_;  // per rank, other ranks' uses of its input and output
  Vector<Edge> edges_;            // in the order of the run
  Vector<Fault> faults_;
  Vector<Hazard> hazards_;
};

}  // namespace plait::prover
