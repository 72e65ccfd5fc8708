// Runs a script on the core, with all ranks in this process, and verifies every result.
//
//   stress threads SCRIPT TIMES    a caller and a progress thread per rank
//   stress random SCRIPT TIMES     one thread, which picks the next rank to move at random
//   stress all SCRIPT LIMIT        one thread, and every order in which the ranks can move
#include <sys/socket.h>

#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>
#include <random>
#include <thread>

#include "core/engine/process.hpp"
#include "core/transport/tcp.hpp"
#include "script.hpp"

void forget_files();

namespace plait {
namespace {

void expect(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "failed: " << what << "\n";
  std::_Exit(1);
}

// An action under way.
class Running {
 public:
  // `at_once`: as a small blocking call starts, if the engine is idle.
  Running(const Action& action, Engine& engine, bool at_once = false) : action_(action) {
    if (action.call) {
      invocation_ = {.call = &*action.call, .request = &request};
      place(0, action.input, engine);
      place(1, Bytes(action.expected.size(), 0xee), engine);
      Executor::check(*action.call, engine.layout(), engine.rank(), engine.ranks(),
                      {action.input.size(), action.expected.size()});
      if (at_once && engine.start_at_once(invocation_)) return;
      expect(engine.submit(invocation_), "the engine takes a call");
      return;
    }
    for (const Item& item : action.items) {
      Bytes& data = memory_.emplace_back(item.sends ? item.content : Bytes(item.content.size()));
      transfers_.push_back({.sends = item.sends,
                            .peer = item.peer,
                            .envelope = {.tag = item.tag, .bytes = data.size()},
                            .data = reinterpret_cast<std::byte*>(data.data()),
                            .request = &request});
    }
    if (at_once && engine.start_at_once(transfers_, request)) return;
    expect(engine.submit(transfers_), "the engine takes a batch");
  }

  void verify() const {
    const auto* output = reinterpret_cast<const uint8_t*>(invocation_.arrays[1]);
    expect(std::equal(action_.expected.begin(), action_.expected.end(), output), "a result");
    for (size_t i = 0; i < action_.items.size(); ++i) {
      expect(memory_[i] == action_.items[i].content, "a message");
    }
  }

  Request request;

 private:
  void place(size_t side, const Bytes& content, Engine& engine) {
    std::byte*& data = invocation_.arrays[side];
    if (action_.shared) {
      Heap& heap = engine.process().heap();
      data = blocks_.emplace_back(heap.allocate(content.size()))->data();
      invocation_.heap_offsets[side] = heap.offset_of(data, content.size());
    } else {
      data = reinterpret_cast<std::byte*>(memory_.emplace_back(content.size()).data());
    }
    std::ranges::copy(std::as_bytes(std::span(content)), data);
  }

  const Action& action_;
  Invocation invocation_;
  std::vector<Transfer> transfers_;
  std::deque<Bytes> memory_;
  std::vector<std::unique_ptr<Heap::Block>> blocks_;
};

// Ranks of different hosts are joined by a pair of sockets with little room, to make writes
// partial.
struct World {
  explicit World(const Script& script, bool crowded = false, size_t threads = 1) {
    const auto& hosts = script.hosts;
    std::vector<std::shared_ptr<Process>> processes(hosts.size());
    for (auto& process : processes) process = std::make_shared<Process>();
    std::map<size_t, Descriptor> segments;
    for (size_t rank = 0; rank < hosts.size(); ++rank) {
      Layout layout = script.layout;
      layout.ranks = std::ranges::count(hosts, hosts[rank]);
      const int segment =
          segments.try_emplace(hosts[rank], Descriptor(memfd_create("segment", 0), "a segment"))
              .first->second.get();
      expect(ftruncate(segment, layout.bytes()) == 0, "a segment");
      std::vector<int> heaps;
      for (size_t peer = 0; peer < hosts.size(); ++peer) {
        heaps.push_back(hosts[peer] == hosts[rank] ? processes[peer]->heap().fd() : -1);
      }
      engines.push_back(std::make_shared<Engine>(processes[rank], rank, layout, segment, heaps,
                                                 crowded, threads, make_tcp_transport));
      for (size_t peer = 0; peer < rank; ++peer) {
        if (hosts[peer] != hosts[rank]) connect(rank, peer);
      }
    }
  }
  void connect(size_t a, size_t b) {
    int ends[2];
    const int room = 4096;
    expect(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "sockets");
    for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    engines[a]->connect(b, std::make_unique<TcpAddress>(Descriptor(ends[0], "a socket")));
    engines[b]->connect(a, std::make_unique<TcpAddress>(Descriptor(ends[1], "a socket")));
  }
  ~World() {
    engines.clear();
    forget_files();
  }
  std::vector<std::shared_ptr<Engine>> engines;
};

void run_rank(Engine& engine, const std::vector<Action>& actions, unsigned seed) {
  std::minstd_rand random(seed);
  engine.process().service().start(std::chrono::milliseconds(1));
  const std::jthread progress([&](std::stop_token stop) {
    while (!stop.stop_requested()) engine.process().drive();
  });
  std::deque<Running> running;
  const auto finish_all = [&] {
    for (; !running.empty(); running.pop_front()) {
      const Request& request = running.front().request;
      Backoff backoff = random() % 2 ? engine.backoff() : Backoff({}, {});
      if (random() % 4 == 0) {
        engine.process().adopt(engine);
        while (!request.done()) std::this_thread::yield();
      }
      while (!engine.spin(request) && !engine.wait(request, backoff)) {
        expect(!engine.troubled(), "no trouble");
      }
      running.front().verify();
    }
  };
  for (const Action& action : actions) {
    running.emplace_back(action, engine, random() % 2);
    if (random() % 8 == 0) {
      const size_t peer = random() % engine.ranks();
      engine.snapshot();
      if (const auto status = engine.status(peer)) engine.record(peer, status->entered);
    }
    random() % 3 ? finish_all() : engine.process().adopt(engine);
  }
  finish_all();
  engine.stop();
}

void run_threads(const Script& script, unsigned seed) {
  World world(script, seed % 2, 1 + seed % 3);
  std::vector<std::jthread> ranks;
  for (size_t rank = 0; rank < script.hosts.size(); ++rank) {
    ranks.emplace_back(run_rank, std::ref(*world.engines[rank]), std::cref(script.actions[rank]),
                       seed * 100 + rank + 1);
  }
}

// `choose(n)` says which of n ranks moves next. One that could not is left out until another has.
void run_in_turns(const Script& script, auto choose) {
  World world(script);
  const size_t ranks = script.hosts.size();
  std::vector<std::optional<Running>> running(ranks);
  std::vector<size_t> started(ranks);
  std::vector<bool> blocked(ranks);
  while (true) {
    std::vector<size_t> ready;
    bool finished = true;
    for (size_t rank = 0; rank < ranks; ++rank) {
      if (!running[rank] && started[rank] == script.actions[rank].size()) continue;
      finished = false;
      if (!blocked[rank]) ready.push_back(rank);
    }
    if (finished) return;
    expect(!ready.empty(), "no deadlock");
    const size_t rank = ready[choose(ready.size())];
    Engine& engine = *world.engines[rank];
    if (!running[rank]) running[rank].emplace(script.actions[rank][started[rank]++], engine);
    if (engine.advance(true) || running[rank]->request.done()) {
      blocked.assign(ranks, false);
    } else {
      blocked[rank] = true;
    }
    expect(!engine.troubled(), "no trouble");
    if (!running[rank]->request.done()) continue;
    running[rank]->verify();
    running[rank].reset();
  }
}

// Long bursts, so that a rank runs as far ahead as it can.
void run_at_random(const Script& script, unsigned seed) {
  std::minstd_rand random(seed + 1);
  size_t favourite = 0;
  run_in_turns(script, [&](size_t choices) {
    if (random() % (1 + seed % 9) == 0) favourite = random();
    return favourite % choices;
  });
}

// Replays the script along each path of the tree of choices. Returns how many there are.
size_t run_all(const Script& script, size_t limit) {
  std::vector<std::pair<size_t, size_t>> path;  // the choice, and how many there were
  for (size_t paths = 1;; ++paths) {
    expect(paths <= limit, "the orders are few enough to try them all");
    size_t depth = 0;
    run_in_turns(script, [&](size_t choices) {
      if (depth == path.size()) path.emplace_back(0, choices);
      return path[depth++].first;
    });
    while (!path.empty() && ++path.back().first == path.back().second) path.pop_back();
    if (path.empty()) return paths;
  }
}

}  // namespace
}  // namespace plait

int main(int count, char** arguments) {
  plait::expect(count == 4, "usage: stress threads|random|all SCRIPT NUMBER");
  const std::string mode = arguments[1];
  std::ifstream file(arguments[2]);
  const plait::Script script = plait::ScriptReader(file).script();
  size_t runs = std::stoul(arguments[3]);
  if (mode == "all") {
    runs = plait::run_all(script, runs);
  } else {
    for (unsigned seed = 0; seed < runs; ++seed) {
      (mode == "threads" ? plait::run_threads : plait::run_at_random)(script, seed);
    }
  }
  std::cout << runs << "\n";
}
