// Runs a plan once, in any order that its signals allow, with vector clocks and symbolic values.
//
// The k-th wait of a channel pairs with the same signal in every run, or is a partial wait on a
// counter and gives no order. So this one run's happens-before order holds in all runs, and without
// a race they all compute the same values.
#pragma once

#include <optional>

#include "counter.h"
#include "memory.h"

namespace plait::prover {

// The first rank whose entry a rank's exit need not follow.
struct EarlyExit {
  int64_t rank, absent;
};

class Walk {
 public:
  // With `traces`, which is for a plan whose only faults are in its data, Flow sorts those faults
  // into `harmful` and `harmless`.
  Walk(const Plan& plan, Counters& counters, bool traces);

  void run();

  int64_t tasks_done = 0;
  Values values;
  bool must_restart = false;  // see Counter
  Faults faults, harmful, harmless;
  Vector<int64_t> partial_waits;
  Vector<int64_t> contributions;  // per task
  Vector<int64_t> stuck;          // the tasks at which streams wait for ever
  Vector<EarlyExit> early_exits;
  Vector<Result> results;

 private:
  struct Stream {
    int next = kNone;
    Clock clock;
  };
  struct Signal {
    Clock clock;
    LinkPosition link_position;
  };
  struct Use {
    int task = kNone;
    Event event;
  };
  struct Channel {
    int64_t credits = 0;  // what is left of the initial count
    List<Signal> signals;
    int held = 0;  // of those, how many partial waits have consumed
    Counter* counter = nullptr;
    Use last_signal, last_wait;
    Vector<int> blocked_waiters, blocked_signallers;

    int64_t count() const { return credits + signals.size() - held; }
  };
  struct Rank {
    int running = 0;
    Clock ended;  // joins the streams that have ended
  };

  void drain();
  void advance(int stream);
  bool signal(int task);
  bool wait(int task);
  Clock& tick(int task);
  void wake_one(Vector<int>& blocked);
  void end_stream(int stream);
  void exit_rank(int rank);

  const Plan& plan_;
  Lanes lanes_;
  Links links_;
  std::optional<Flow> flow_;
  Memory memory_;
  Vector<Stream> streams_;
  Vector<Channel> channels_;
  Vector<Rank> ranks_;
  Vector<int> successors_;  // per task, the next of its stream
  List<int> ready_;
  bool bounded_ = true;
};

}  // namespace plait::prover
