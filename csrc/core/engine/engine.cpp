#include "core/engine/engine.hpp"

#include <stdexcept>

#include "core/engine/process.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using enum std::memory_order;

constexpr auto kSpin = 20us;
// Longer than it takes to wake a sleeper, or two ranks would put each other to sleep in turn.
constexpr auto kYield = 1ms;
constexpr auto kShortTick = 2ms;
constexpr int kShortTicks = 4;
constexpr int kPollsPerClockRead = 32;
constexpr int kMostTurnsForOthers = 8;

}  // namespace

Engine::Engine(std::shared_ptr<Process> process, size_t rank, const Layout& layout,
               GroupMemory memory, bool crowded, size_t threads, TransportFactory make_transport)
    : process_(std::move(process)),
      rank_(rank),
      ranks_(memory.heaps.size()),
      layout_(layout),
      crowded_(crowded),
      components_(
          std::make_unique<Components>(rank, layout, std::move(memory), threads, make_transport)) {
  process_->service().add(*this);
}

Engine::~Engine() {
  if (process_->is_ours()) process_->service().remove(*this);
}

void Engine::disown() {
  stopped_ = true;
  // Its threads did not come along, so it can be neither used nor destroyed.
  if (Components* inherited = components_.release()) inherited->router.disown();
}

bool Engine::knows(size_t peer) const {
  return components_ && peer < ranks_ && components_->group.is_local(peer);
}

void Engine::touch_staging() {
  const std::lock_guard lock(drive_mutex_);
  for (size_t at = 0, page = page_size(); components_ && at < 2 * layout_.half_bytes; at += page) {
    components_->group.own().staging(0)[at] = {};
  }
}

void Engine::connect(size_t peer, std::unique_ptr<TransportAddress> address) {
  if (!spans_hosts()) throw std::invalid_argument("all ranks are on this host");
  if (stopped()) return;
  const std::lock_guard lock(drive_mutex_);
  if (components_) components_->router.transport().connect(peer, std::move(address));
  process_->wake();
}

std::string Engine::card(size_t peer) {
  if (!spans_hosts()) throw std::invalid_argument("all ranks are on this host");
  if (stopped()) return {};
  const std::lock_guard lock(drive_mutex_);
  return components_ ? components_->router.transport().card(peer) : std::string();
}

void Engine::raise_alarm() {
  if (stopped()) return;
  const std::lock_guard lock(submit_mutex_);
  if (components_) components_->group.own().status().alarm.store(true, release);
  process_->wake();
}

void Engine::note_death() {
  if (stopped()) return;
  short_ticks_ = kShortTicks;
  troubled_ = true;
  process_->wake();
}

bool Engine::is_alarmed() {
  if (stopped()) return false;
  const std::lock_guard lock(submit_mutex_);
  return components_ && !accepting();
}

bool Engine::accepting() const {
  return components_ && !components_->group.own().status().alarm.load(relaxed);
}

std::optional<GroupMemory> Engine::memory_for(std::span<const size_t> members, uint64_t offset,
                                              const Layout& layout) {
  if (stopped()) return std::nullopt;
  const std::lock_guard lock(submit_mutex_);
  if (!components_) return std::nullopt;
  std::vector<PeerHeap> heaps;
  for (const size_t member : members) {
    if (!knows(member)) throw std::invalid_argument("a member is on another host");
    heaps.push_back(components_->group.members[member].heap.share());
  }
  return GroupMemory{Segment(heaps.at(0), offset, layout.bytes()), std::move(heaps)};
}

std::optional<PeerHeap> Engine::heap_of(size_t member) {
  if (stopped()) return std::nullopt;
  const std::lock_guard lock(submit_mutex_);
  if (!components_) return std::nullopt;
  if (!knows(member)) throw std::invalid_argument("a member is on another host");
  return components_->group.members[member].heap.share();
}

// For when another thread is driving, or the work has to wait its turn.
template <class Item>
bool Engine::submit(std::span<Item> items, Queue<Item>& queue) {
  if (stopped()) return false;
  const std::lock_guard lock(submit_mutex_);
  if (!accepting()) return false;
  items[0].request->expect(items.size());
  for (Item& item : items) queue.push(item);
  unfinished_ += items.size();
  has_submissions_.store(true, release);
  return true;
}

// Locked if new work may go straight to the executor or the matcher.
inline std::unique_lock<std::mutex> Engine::lock_if_free() {
  if (stopped()) return {};
  std::unique_lock lock(drive_mutex_, std::try_to_lock);
  if (lock && (has_submissions_.load(relaxed) || !accepting() || !fault_.empty())) lock.unlock();
  return lock;
}

inline void Engine::begin(const Invocation& invocation) {
  components_->executor.start(invocation);
  alarm_heard_ = false;
  stall_.moved();
}

bool Engine::start(Invocation& invocation, Then then) {
  is_active_.store(true, relaxed);
  auto lock = then == Then::leave ? std::unique_lock<std::mutex>() : lock_if_free();
  if (!lock || running_ || invocations_.first) {
    if (!submit(std::span(&invocation, 1), new_invocations_)) return false;
    if (lock && then == Then::spin) spin_locked(*invocation.request);
    if (!lock && then == Then::go_on) process_->wake();
    return true;
  }
  // Until it has to wait for long, no other thread need learn of it.
  try {
    begin(invocation);
    const int polls = then == Then::spin && may_spin() ? kPollsPerClockRead : 0;
    Executor::Result result;
    do {
      result = components_->executor.advance(polls);
    } while (result == Executor::Result::moved);
    if (result == Executor::Result::finished) return true;
  } catch (const std::exception& error) {
    fault_ = error.what();
    troubled_ = true;
  }
  running_ = &invocation;
  invocation.request->expect(1);
  ++unfinished_;
  if (then == Then::spin) spin_locked(*invocation.request);
  return true;
}

bool Engine::start(std::span<Transfer> transfers, Then then) {
  is_active_.store(true, relaxed);
  if (transfers.empty()) return !stopped();
  const auto lock = then == Then::leave ? std::unique_lock<std::mutex>() : lock_if_free();
  if (!lock) {
    if (!submit(transfers, new_transfers_)) return false;
    if (then == Then::go_on) process_->wake();
    return true;
  }
  Request& request = *transfers[0].request;
  Matcher& matcher = components_->matcher;
  request.expect(transfers.size());
  try {
    for (Transfer& transfer : transfers) matcher.post(transfer);
    if (spans_hosts()) components_->router.transport().progress();
  } catch (const std::exception& error) {
    fault_ = error.what();
  }
  if (matcher.message_mismatch() || !fault_.empty()) troubled_ = true;
  // A message that has left at once is nobody else's business.
  const size_t finished = matcher.take_finished();
  if (request.done() && finished == transfers.size()) return true;
  unfinished_ += transfers.size();
  if (finished) note_finished(finished);
  if (then == Then::spin && !request.done()) spin_locked(request);
  return true;
}

bool Engine::cancel(Transfer& transfer) {
  if (stopped()) return false;
  const std::lock_guard lock(drive_mutex_);
  advance_locked(true);
  if (!components_ || !fault_.empty() || !components_->matcher.cancel(transfer)) return false;
  note_finished(components_->matcher.take_finished());
  return true;
}

bool Engine::detach(Invocation& invocation, std::byte* memory) {
  const std::lock_guard lock(drive_mutex_);
  if (!components_ || invocation.request->done() || invocation.call->has_direct) return false;
  const auto move = [&] {
    auto& [input, output] = invocation.arrays;
    const size_t bytes = invocation.bytes[0];
    const Noncontiguous* const strided = invocation.strided[0];
    strided ? strided->gather(0, bytes, memory) : copy_bytes(memory, input, bytes);
    output = memory + (invocation.call->traits.is_in_place ? output - input : bytes);
    input = memory;
    invocation.strided = {};
  };
  running_ == &invocation ? components_->executor.relocate(move) : move();
  return true;
}

bool Engine::detach(Transfer& send, std::byte* memory) {
  const std::lock_guard lock(drive_mutex_);
  if (!components_ || send.request->done() || send.is_under_way) return false;
  const size_t bytes = send.envelope.bytes;
  send.scattered ? send.scattered->array->gather(0, bytes, memory)
                 : copy_bytes(memory, send.data, bytes);
  send.scattered.reset();
  send.data = memory;
  return true;
}

void Engine::note_finished(size_t parts) {
  unfinished_ -= parts;
  // Another thread may be asleep, waiting for what this one has finished.
  if (waiters_.load()) process_->doorbell().ring_after_fence();
  auto& announced = components_->matcher.announced;
  if (announced.empty()) return;
  {
    const std::lock_guard lock(announced_mutex_);
    announced_.insert(announced_.end(), announced.begin(), announced.end());
  }
  announced.clear();
  process_->interrupt();
}

std::vector<const Request*> Engine::take_announced() {
  if (!process_->is_ours()) return {};
  const std::lock_guard lock(announced_mutex_);
  return std::exchange(announced_, {});
}

bool Engine::take_submissions() {
  if (!has_submissions_.load(acquire)) return false;
  const std::lock_guard lock(submit_mutex_);
  has_submissions_.store(false, relaxed);
  while (Invocation* invocation = new_invocations_.pop()) invocations_.push(*invocation);
  while (Transfer* transfer = new_transfers_.pop()) transfers_.push(*transfer);
  return true;
}

bool Engine::advance(bool thorough) {
  const std::lock_guard lock(drive_mutex_);
  return advance_locked(thorough);
}

void Engine::poll() {
  if (stopped()) return;
  const std::unique_lock lock(drive_mutex_, std::try_to_lock);
  if (lock) advance_locked(false);
}

bool Engine::advance_locked(bool thorough) {
  if (!components_ || !fault_.empty()) return false;
  auto& [group, matcher, router, executor, _] = *components_;
  bool moved = false;
  size_t finished = 0;
  try {
    moved = take_submissions();
    const bool has_posted = transfers_.first;
    while (Transfer* transfer = transfers_.pop()) matcher.post(*transfer);
    if (!running_ && (running_ = invocations_.pop())) begin(*running_);
    if (running_) {
      const auto result = executor.advance();
      if (result != Executor::Result::blocked) {
        moved = true;
        stall_.moved();
      }
      if (result == Executor::Result::finished) {
        Request* const request = std::exchange(running_, nullptr)->request;
        if (request->finish_part()) matcher.announced.push_back(request);
        ++finished;
      }
    }
    const bool expects_messages = thorough || !matcher.pending().empty();
    if (expects_messages) moved |= router.advance_local();
    // A receive that is done as soon as it is posted may have queued a repayment of credit.
    if (group.spans_hosts() && (expects_messages || running_ || has_posted)) {
      moved |= router.transport().progress();
    }
    if (thorough && !moved) router.arm();
  } catch (const std::exception& error) {
    fault_ = error.what();
  }
  if ((finished += matcher.take_finished())) note_finished(finished);
  if (thorough) only_listens_.store(!running_ && !matcher.pending_sends(), relaxed);
  // A peer's failure does not cut short what can still be finished.
  const bool alarm =
      !moved && group.own().status().alarm.load(relaxed) && !std::exchange(alarm_heard_, true);
  if (alarm || executor.call_mismatch() || matcher.message_mismatch() || !fault_.empty())
    troubled_ = true;
  return moved;
}

bool Engine::drain_if_idle() {
  const auto lock = lock_if_free();
  try {
    return lock && !unfinished_ && components_->router.drain_backlogs();
  } catch (const std::exception& error) {
    fault_ = error.what();
    return false;
  }
}

void Engine::send_heartbeat(const Heartbeat& heartbeat) {
  if (!spans_hosts() || stopped()) return;
  const std::lock_guard lock(drive_mutex_);
  if (components_) components_->router.transport().send_heartbeat(heartbeat);
}

bool Engine::spin(const Request& request) {
  is_active_.store(true, relaxed);
  const std::unique_lock lock(drive_mutex_, std::try_to_lock);
  return lock ? spin_locked(request) : request.done();
}

bool Engine::spin_locked(const Request& request) {
  const int polls = may_spin() ? kPollsPerClockRead : 1;
  int turns = 0;
  for (std::optional<Clock::time_point> deadline;;) {
    for (int poll = 0; poll < polls; ++poll) {
      const bool moved = advance_locked(false);
      if (request.done()) return true;
      // Longer work that was queued first is not for a thread that holds up others.
      if (moved && ++turns > kMostTurnsForOthers) return false;
      if (!moved) cpu_pause();
    }
    if (polls == 1) return false;
    const auto now = Clock::now();
    if (!deadline) deadline = now + kSpin;
    if (now > *deadline) return false;
  }
}

Backoff Engine::backoff() {
  if (crowded_ && !yields_.is_worth_trying()) return {0us, 0us};
  return {may_spin() ? kSpin : 0us, kYield};
}

bool Engine::wait(std::span<Engine* const> engines, std::span<Request* const> requests,
                  Backoff& backoff) {
  Process& process = engines[0]->process();
  for (Engine* engine : engines) ++engine->waiters_;
  const auto has_short_ticks = [](Engine* engine) {
    return engine->short_ticks_.load(relaxed) > 0;
  };
  const auto tick =
      Clock::now() + (std::ranges::any_of(engines, has_short_ticks) ? kShortTick : kTick);
  const auto is_done = [&] { return std::ranges::any_of(requests, &Request::done); };
  const auto settled = [&] {
    const auto is_halted = [](Engine* engine) { return engine->troubled() || engine->stopped(); };
    return is_done() || std::ranges::any_of(engines, is_halted);
  };
  const auto advance = [&](bool thorough) {
    bool moved = false;
    for (Engine* engine : engines) moved |= engine->advance(thorough);
    return moved;
  };
  while (!settled()) {
    bool moved = advance(false);
    if (is_done()) break;
    const auto now = Clock::now();
    if (now >= tick) break;
    if (!moved && !backoff.linger(now)) {
      const auto news = [&] { return (moved = advance(true)) || settled(); };
      if (!process.doorbell().sleep_unless(news, tick)) break;
    }
    if (moved) backoff.reset();
  }
  const bool done = is_done();
  for (Engine* engine : engines) {
    --engine->waiters_;
    if (!done && has_short_ticks(engine)) --engine->short_ticks_;
    if (const auto gave_way = backoff.gave_way()) engine->core_is_shared_.store(*gave_way, relaxed);
    if (done && engine->busy()) process.note_unattended();
  }
  return done;
}

void Engine::stop(std::string_view reason) {
  if (stopped() && !process_->is_ours()) return;
  const std::lock_guard drive(drive_mutex_), submit(submit_mutex_);
  if (!components_) return;
  const Group& group = components_->group;
  Status& status = group.own().status();
  if (reason.empty()) {
    status.state.store(State::closed, release);
  } else {
    status.reason_bytes = reason.copy(status.reason, Status::kReasonBytes);
    status.state.store(State::failed, release);
    for (const Member& member : group.members) {
      if (member.local_rank) member.region.status().alarm.store(true, release);
    }
    group.ring_all();
  }
  last_status_ = read_status(status);
  components_.reset();
  reason_ = reason;
  stopped_ = true;
  process_->wake();
}

}  // namespace plait
