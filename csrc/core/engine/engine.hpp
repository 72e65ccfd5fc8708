// One communicator's work in progress. Any thread may submit to it, drive it or wait on it.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "core/collective/executor.hpp"
#include "core/p2p/matcher.hpp"

namespace plait {

class Process;

// How often a waiting thread comes up for air, to look at deadlines, peers and Ctrl-C.
constexpr auto kTick = std::chrono::milliseconds(50);

// What is unfinished, for whoever has to explain why.
struct Snapshot {
  struct Wait {
    double stalled_seconds;
    Waiter waiter;
    bool is_on_slow_link;
    bool is_one_of_several;
  };
  struct Collective : Wait {
    uint64_t sequence;
    std::vector<size_t> awaited;
    std::optional<CallMismatch> call_mismatch;
  };
  struct Message : Wait {
    bool sends;
    int64_t peer, tag;
    bool is_any_tag, is_observed, serves_collective;
  };
  struct Liveness {
    bool is_linked;         // else its heartbeats cannot be heard
    double silent_seconds;  // since its last heartbeat, as far as this rank has been looking
    double main_blocked_seconds, other_blocked_seconds;
  };
  std::optional<Collective> collective;
  std::vector<Message> messages;   // of those that differ only in their tag, the longest stalled
  std::vector<Liveness> liveness;  // by rank
  std::optional<MessageMismatch> message_mismatch;
  std::vector<size_t> active_links, ended_links, unacknowledged_links;
  std::vector<std::pair<size_t, std::string>> failed_links;  // and why
  std::string fault;                                         // an exception from inside the engine
};

struct PeerStatus {
  State state;
  std::string reason;
  uint64_t entered, finished, waited_for;
  double seconds_since_wait, seconds_since_flow;
};

class Engine : public std::enable_shared_from_this<Engine> {
 public:
  Engine(std::shared_ptr<Process> process, size_t rank, const Layout& layout, GroupMemory memory,
         bool crowded, size_t threads, TransportFactory make_transport);
  ~Engine();

  Process& process() const { return *process_; }
  size_t rank() const { return rank_; }
  size_t ranks() const { return ranks_; }
  const Layout& layout() const { return layout_; }
  bool spans_hosts() const { return ranks_ > layout_.ranks; }

  // What the caller does after the start. With `spin` it drives for some microseconds at most, and
  // with `go_on` only as far as no peer is needed. `leave` is for work that takes long.
  enum class Then { spin, go_on, leave };

  // Both return false, and take nothing, if the engine has stopped or a peer has failed. The
  // transfers are the parts of one request.
  [[nodiscard]] bool start(Invocation& invocation, Then then);
  [[nodiscard]] bool start(std::span<Transfer> transfers, Then then);

  // Withdraws a receive or probe, unless it has been matched.
  bool cancel(Transfer& transfer);

  // Both let unfinished work go on in `memory`, so that its caller's arrays are free. The input is
  // copied to its start, and an output goes after that. They return false if that is too late.
  bool detach(Invocation& invocation, std::byte* memory);
  bool detach(Transfer& send, std::byte* memory);

  // Does a bounded amount of work. `thorough` also reads links on which nothing is expected.
  bool advance(bool thorough = false);

  // The same, unless another thread is at it.
  void poll();

  // Drives for some microseconds at most, and makes no system call while peers are prompt.
  // Returns whether the request is done.
  bool spin(const Request& request);

  // Drives engines of one process until any of the requests is done (true), or there is trouble or
  // a tick has passed (false).
  static bool wait(std::span<Engine* const> engines, std::span<Request* const> requests,
                   Backoff& backoff);
  Backoff backoff();
  void note_brief_wait(const Backoff& backoff) { yields_.note(backoff); }

  // For the process's service thread. The first returns whether it moved any bytes.
  bool drain_if_idle();
  void send_heartbeat(const Heartbeat& heartbeat);

  // For a communicator of these ranks on this host, whose segment the first of them has lent.
  // Empty if the engine has stopped.
  std::optional<GroupMemory> memory_for(std::span<const size_t> members, uint64_t offset,
                                        const Layout& layout);
  std::optional<PeerHeap> heap_of(size_t member);

  // For the progress thread: whether a caller has been here since it last asked, and whether all
  // that is pending is receives.
  bool take_activity() { return is_active_.exchange(false, std::memory_order_relaxed); }
  bool only_listens() const { return only_listens_.load(std::memory_order_relaxed); }
  std::vector<const Request*> take_announced();

  bool busy() const { return unfinished_.load() > 0 && !stopped(); }
  bool attended() const { return waiters_.load() > 0; }
  bool troubled() const { return troubled_.load(std::memory_order_relaxed); }
  bool stopped() const { return stopped_.load(); }

  Snapshot snapshot();
  // These two know only the ranks on this host.
  std::optional<PeerStatus> status(size_t peer);
  std::optional<std::pair<uint64_t, std::string>> record(size_t peer, uint64_t sequence);

  // A page lands on the NUMA node of whoever touches it first. Peers must not have begun yet.
  void touch_staging();

  // Opens the link to a rank on another host.
  void connect(size_t peer, std::unique_ptr<TransportAddress> address);
  std::string card(size_t peer);
  // A rank on another host has failed.
  void raise_alarm();
  bool is_alarmed();
  // A rank's process has ended, perhaps in good order. Waiters come up for air sooner for a while.
  void note_death();

  void announce_waiting(size_t for_peer, bool is_on_slow_link);
  void announce_closing();

  // Drops all work and unmaps the segment. With a reason, the peers fail too.
  void stop(std::string_view reason = {});

  const std::string& reason() const { return reason_; }  // once it has stopped

  // For a forked child, which must touch neither the locks nor what the peers see.
  void disown();

 private:
  struct Components {
    Components(size_t rank, const Layout& layout, GroupMemory memory, size_t threads,
               TransportFactory make_transport)
        : group(rank, layout, std::move(memory)),
          matcher(group, router),
          router(group, matcher, make_transport),
          executor(group, router, threads),
          silences(group.size()) {}
    Group group;
    Matcher matcher;
    Router router;
    Executor executor;
    std::vector<std::pair<uint64_t, StallTimer>> silences;  // by rank, with its last heartbeat
  };

  // Intrusive, so that submitting allocates nothing.
  template <class Item>
  struct Queue {
    Item *first = nullptr, *last = nullptr;
    void push(Item& item) {
      item.next = nullptr;
      (first ? last->next : first) = &item;
      last = &item;
    }
    Item* pop() { return first ? std::exchange(first, first->next) : nullptr; }
  };

  // Spinning only delays a peer that is waiting for this very core.
  bool may_spin() const { return !crowded_ && !core_is_shared_.load(std::memory_order_relaxed); }
  bool accepting() const;
  std::unique_lock<std::mutex> lock_if_free();
  void note_finished(size_t parts);
  std::vector<Snapshot::Message> pending_messages(std::span<const Traffic> traffic);
  static PeerStatus read_status(const Status& status);
  bool knows(size_t peer) const;
  void begin(const Invocation& invocation);
  template <class Item>
  bool submit(std::span<Item> items, Queue<Item>& queue);
  bool advance_locked(bool thorough);
  bool spin_locked(const Request& request);
  bool take_submissions();
  Snapshot::Collective pending_collective(std::span<const Traffic> traffic);
  Snapshot::Liveness liveness_of(size_t peer, const LinkState& link, const Traffic& traffic);

  const std::shared_ptr<Process> process_;
  const size_t rank_, ranks_;
  const Layout layout_;
  const bool crowded_;

  // Submitting has its own lock, so that it never waits for a round to end.
  std::mutex submit_mutex_;
  Queue<Invocation> new_invocations_;
  Queue<Transfer> new_transfers_;
  std::atomic<bool> has_submissions_{false};

  std::mutex drive_mutex_;
  std::unique_ptr<Components> components_;  // changes under both locks
  Queue<Invocation> invocations_;
  Queue<Transfer> transfers_;
  Invocation* running_ = nullptr;
  StallTimer stall_;
  std::optional<PeerStatus> last_status_;
  bool alarm_heard_ = false;
  std::string fault_, reason_;

  std::atomic<size_t> unfinished_{0}, waiters_{0};
  std::atomic<bool> troubled_{false}, stopped_{false}, core_is_shared_{false};
  std::atomic<int> short_ticks_{0};
  std::atomic<bool> is_active_{false}, only_listens_{false};
  std::mutex announced_mutex_;
  std::vector<const Request*> announced_;
  YieldRecord yields_;
};

}  // namespace plait
