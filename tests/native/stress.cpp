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
#include "core/memory/strided.hpp"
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

// Bytes in one of the three kinds of memory. A strided array has every second byte.
class Array {
 public:
  Array(const Bytes& content, Action::Memory memory, Heap& heap)
      : size_(content.size()), stride_(memory == Action::Memory::strided ? 2 : 1) {
    if (memory == Action::Memory::shared) {
      data = (block_ = heap.allocate(size_))->data();
      heap_offset = heap.offset_of(data, size_);
    } else {
      ordinary_.resize(size_ * stride_);
      data = ordinary_.data();
    }
    for (intptr_t at = 0; at < size_; ++at) data[at * stride_] = std::byte(content[at]);
    if (stride_ > 1 && size_) strided.emplace(data, 1, 1, &size_, &stride_);
  }

  bool holds(const Bytes& content) const {
    for (intptr_t at = 0; at < size_; ++at) {
      if (data[at * stride_] != std::byte(content[at])) return false;
    }
    return true;
  }

  std::byte* data;
  uint64_t heap_offset = kPrivate;
  std::optional<Strided> strided;

 private:
  intptr_t size_, stride_;
  std::vector<std::byte> ordinary_;
  std::unique_ptr<Heap::Block> block_;
};

// An action under way.
class Running {
 public:
  Running(const Action& action, Engine& engine, Engine::Then then = Engine::Then::leave)
      : action_(action), call_(action.selection), heap_(engine.process().heap()) {
    expect(action.selection ? engine.start(invocation(), then) : engine.start(transfers(), then),
           "the engine takes it");
  }

  void verify() const {
    expect(!action_.selection || arrays_[1].holds(action_.expected), "a result");
    for (size_t i = 0; i < action_.items.size(); ++i) {
      expect(arrays_[i].holds(action_.items[i].content), "a message");
    }
  }

  Request request;

 private:
  Invocation& invocation() {
    const CallTraits traits{
        .op = action_.sums,
        .is_strided = action_.memory == Action::Memory::strided,
        .is_shared = action_.memory == Action::Memory::shared && action_.selection->direct};
    call_.bind(traits, action_.counts, {.bytes = 1},
               action_.sums ? find_kernel("uint8", "sum") : copy_kernel, ShapeRule::whole, {});
    invocation_ = {.call = &call_, .request = &request};
    for (const Bytes& content : {action_.input, Bytes(action_.expected.size(), 0xee)}) {
      const size_t side = arrays_.size();
      const Array& array = arrays_.emplace_back(content, action_.memory, heap_);
      invocation_.arrays[side] = array.data;
      invocation_.bytes[side] = content.size();
      invocation_.strided[side] = array.strided ? &*array.strided : nullptr;
      if (call_.has_direct) invocation_.heap_offsets[side] = array.heap_offset;
    }
    return invocation_;
  }

  std::span<Transfer> transfers() {
    for (const Item& item : action_.items) {
      const Array& array = arrays_.emplace_back(
          item.sends ? item.content : Bytes(item.content.size()), action_.memory, heap_);
      Transfer& transfer = transfers_.emplace_back(
          Transfer{.kind = item.sends ? Transfer::Kind::send : Transfer::Kind::receive,
                   .peer = item.peer,
                   .envelope = {.tag = item.tag, .bytes = item.content.size()},
                   .data = array.data,
                   .request = &request});
      if (array.strided)
        transfer.scattered.reset(new Scattered{std::make_unique<Strided>(*array.strided)});
    }
    return transfers_;
  }

  const Action& action_;
  Call call_;
  Heap& heap_;
  Invocation invocation_;
  std::vector<Transfer> transfers_;
  std::deque<Array> arrays_;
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
      engines.push_back(std::make_shared<Engine>(processes[rank], rank, layout,
                                                 GroupMemory::of_files(layout, segment, heaps),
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
  engine.process().adopt(engine);
  const std::jthread progress([&](std::stop_token stop) {
    const std::stop_callback interrupt(stop, [&] { engine.process().interrupt(); });
    while (!stop.stop_requested()) engine.process().drive(false);
  });
  std::deque<Running> running;
  const auto finish_all = [&] {
    for (; !running.empty(); running.pop_front()) {
      Request& request = running.front().request;
      Backoff backoff = random() % 2 ? engine.backoff() : Backoff({}, {});
      if (random() % 4 == 0) {
        engine.process().note_unattended();
        engine.process().hurry();
        while (!request.done()) std::this_thread::yield();
      }
      while (!engine.spin(request) &&
             !Engine::wait(std::array{&engine}, std::array{&request}, backoff)) {
        expect(!engine.troubled(), "no trouble");
      }
      running.front().verify();
    }
  };
  for (const Action& action : actions) {
    running.emplace_back(action, engine, Engine::Then(random() % 3));
    if (random() % 8 == 0) {
      const size_t peer = random() % engine.ranks();
      engine.snapshot();
      if (const auto status = engine.status(peer)) engine.record(peer, status->entered);
    }
    random() % 3 ? finish_all() : engine.process().note_unattended();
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
