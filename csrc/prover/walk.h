// Runs a plan once, in any order that its signals allow, with vector clocks and symbolic values.
//
// The k-th wait of a channel pairs with the same signal in every run. So this one run's
// happens-before order is that of all runs, and without a race they all compute the same values.
#pragma once

#include "memory.h"

namespace plait::prover {

// The first rank whose entry a rank's exit need not follow.
struct EarlyExit {
  int64_t rank, absent;
};

class Walk {
 public:
  explicit Walk(const Plan& plan);

  void run();

  int64_t tasks_done = 0;
  Values values;
  Faults faults;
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
    Use last_signal, last_wait;
    Vector<int> blocked_waiters, blocked_signallers;

    int64_t count() const { return credits + signals.size(); }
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
  Memory memory_;
  Vector<Stream> streams_;
  Vector<Channel> channels_;
  Vector<Rank> ranks_;
  Vector<int> successors_;  // per task, the next of its stream
  List<int> ready_;
  bool bounded_ = true;
};

}  // namespace plait::prover
