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
constexpr int kPollsPerClockRead = 32;

}  // namespace

Engine::Engine(std::shared_ptr<Process> process, size_t rank, const Layout& layout, int segment_fd,
               std::span<const int> heap_fds, bool crowded, size_t threads,
               TransportFactory make_transport)
    : process_(std::move(process)),
      rank_(rank),
      ranks_(heap_fds.size()),
      layout_(layout),
      crowded_(crowded),
      components_(std::make_unique<Components>(rank, layout, segment_fd, heap_fds, threads,
                                               make_transport)) {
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

void Engine::raise_alarm() {
  if (stopped()) return;
  const std::lock_guard lock(submit_mutex_);
  if (components_) components_->group.own().status().alarm.store(true, release);
  process_->wake();
}

bool Engine::accepting() const {
  return components_ && !components_->group.own().status().alarm.load(relaxed);
}

bool Engine::submit(Invocation& invocation) {
  if (stopped()) return false;
  const std::lock_guard lock(submit_mutex_);
  if (!accepting()) return false;
  invocation.request->unfinished.store(1, relaxed);
  new_invocations_.push(invocation);
  ++unfinished_;
  has_submissions_.store(true, release);
  return true;
}

bool Engine::submit(std::span<Transfer> transfers) {
  if (stopped()) return false;
  const std::lock_guard lock(submit_mutex_);
  if (!accepting()) return false;
  for (Transfer& transfer : transfers) {
    transfer.request->unfinished.fetch_add(1, relaxed);
    new_transfers_.push(transfer);
  }
  unfinished_ += transfers.size();
  has_submissions_.store(true, release);
  return true;
}

std::unique_lock<std::mutex> Engine::lock_if_idle() {
  if (stopped()) return {};
  std::unique_lock lock(drive_mutex_, std::try_to_lock);
  if (lock && (unfinished_.load(relaxed) || !accepting() || !fault_.empty())) lock.unlock();
  return lock;
}

inline void Engine::start(const Invocation& invocation) {
  components_->executor.start(invocation);
  alarm_heard_ = false;
  stall_.moved();
}

bool Engine::start_at_once(Invocation& invocation) {
  const auto lock = lock_if_idle();
  if (!lock) return false;
  // Until it has to wait for long, no other thread need learn of it.
  try {
    start(invocation);
    const int polls = may_spin() ? kPollsPerClockRead : 0;
    if (components_->executor.advance(polls) == Executor::Result::finished) return true;
  } catch (const std::exception& error) {
    fault_ = error.what();
    troubled_ = true;
  }
  running_ = &invocation;
  invocation.request->unfinished.store(1, relaxed);
  ++unfinished_;
  spin_locked(*invocation.request, true);
  return true;
}

bool Engine::start_at_once(std::span<Transfer> transfers, Request& request) {
  const auto lock = lock_if_idle();
  if (!lock) return false;
  request.unfinished.store(transfers.size(), relaxed);
  unfinished_ += transfers.size();
  for (Transfer& transfer : transfers) transfers_.push(transfer);
  spin_locked(request, true);
  return true;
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

bool Engine::advance_locked(bool thorough) {
  if (!components_ || !fault_.empty()) return false;
  auto& [group, matcher, router, executor, _] = *components_;
  bool moved = false;
  size_t finished = 0;
  try {
    moved = take_submissions();
    const bool has_posted = transfers_.first;
    while (Transfer* transfer = transfers_.pop()) matcher.post(*transfer);
    if (!running_ && (running_ = invocations_.pop())) start(*running_);
    if (running_) {
      const auto result = executor.advance();
      if (result != Executor::Result::blocked) {
        moved = true;
        stall_.moved();
      }
      if (result == Executor::Result::finished) {
        std::exchange(running_, nullptr)->request->finish_part();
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
  if ((finished += matcher.take_finished())) {
    unfinished_ -= finished;
    process_->announce_finished();
  }
  // A peer's failure does not cut short what can still be finished.
  const bool alarm =
      !moved && group.own().status().alarm.load(relaxed) && !std::exchange(alarm_heard_, true);
  if (alarm || executor.call_mismatch() || matcher.message_mismatch() || !fault_.empty())
    troubled_ = true;
  return moved;
}

bool Engine::drain_if_idle() {
  const auto lock = lock_if_idle();
  try {
    return lock && components_->router.drain_backlogs();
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

bool Engine::spin(const Request& request, bool wait_for_peers) {
  const std::unique_lock lock(drive_mutex_, std::try_to_lock);
  return lock ? spin_locked(request, wait_for_peers) : request.done();
}

bool Engine::spin_locked(const Request& request, bool wait_for_peers) {
  const int polls = wait_for_peers && may_spin() ? kPollsPerClockRead : 1;
  for (std::optional<Clock::time_point> deadline;;) {
    for (int poll = 0; poll < polls; ++poll) {
      const bool moved = advance_locked(false);
      if (request.done()) return true;
      // Longer work that was queued first is not for a thread that holds up others.
      if (moved && unfinished_.load(relaxed) > request.unfinished.load(relaxed)) return false;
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

bool Engine::wait(const Request& request, Backoff& backoff) {
  ++waiters_;
  const auto tick = Clock::now() + kTick;
  const auto settled = [&] { return request.done() || troubled() || stopped(); };
  while (!settled()) {
    bool moved = advance();
    if (request.done()) break;
    const auto now = Clock::now();
    if (now >= tick) break;
    if (!moved && !backoff.linger(now)) {
      const auto news = [&] { return (moved = advance(true)) || settled(); };
      if (!process_->doorbell().sleep_unless(news, tick)) break;
    }
    if (moved) backoff.reset();
  }
  --waiters_;
  if (const auto gave_way = backoff.gave_way()) core_is_shared_.store(*gave_way, relaxed);
  if (request.done() && busy()) process_->wake();
  return request.done();
}

Snapshot Engine::snapshot() {
  Snapshot snapshot;
  if (stopped()) return snapshot;
  const std::lock_guard lock(drive_mutex_);
  // A peer's last words may be unread. Whoever saw it gone before this call finds them read after.
  troubled_ = false;
  advance_locked(true);
  if (!components_) return snapshot;
  auto& [group, matcher, router, executor, _] = *components_;
  snapshot.message_mismatch = matcher.message_mismatch();
  snapshot.fault = fault_;
  std::vector<Traffic> traffic;
  for (size_t peer = 0; peer < ranks_; ++peer) {
    const LinkState link = router.state(peer);
    traffic.push_back(router.look(peer));
    if (link.has_ended) snapshot.ended_links.push_back(peer);
    if (link.awaits_acknowledgement) snapshot.unacknowledged_links.push_back(peer);
    if (traffic[peer].any) snapshot.active_links.push_back(peer);
    snapshot.liveness.push_back(liveness_of(peer, link, traffic[peer]));
  }
  if (running_) snapshot.collective = pending_collective(traffic);
  const Traffic of_anyone{.is_congested = std::ranges::any_of(traffic, &Traffic::is_congested)};
  for (Transfer* transfer : matcher.pending()) {
    const Traffic& link = transfer->peer == kAnyPeer ? of_anyone : traffic[transfer->peer];
    const Request& request = *transfer->request;
    const Waiter waiter = request.waiter();
    // A receive may be posted long before its message is due, so its time counts from the wait.
    const bool wait_begins = !transfer->sends && waiter != Waiter::none &&
                             !std::exchange(transfer->was_waited_for, true);
    if (wait_begins || (transfer->is_under_way && link.any)) transfer->stall.moved();
    snapshot.messages.push_back(
        {{transfer->stall.seconds(link.is_congested), waiter, link.is_congested},
         transfer->sends,
         transfer->peer,
         transfer->envelope.tag,
         request.is_observed});
  }
  return snapshot;
}

Snapshot::Collective Engine::pending_collective(std::span<const Traffic> traffic) {
  const Executor& executor = components_->executor;
  const auto awaited = executor.awaited();
  bool is_on_slow_link = false;
  for (const size_t peer : awaited) is_on_slow_link |= traffic[peer].is_congested;
  for (const Traffic& link : traffic) {
    if (link.of_collective) stall_.moved();
    is_on_slow_link |= link.of_collective && link.is_congested;
  }
  // Whoever waits for a later call waits for this one too.
  Waiter waiter = running_->request->waiter();
  for (const Invocation* queued = invocations_.first; queued; queued = queued->next) {
    waiter = std::max(waiter, queued->request->waiter());
  }
  return {{stall_.seconds(is_on_slow_link), waiter, is_on_slow_link},
          executor.sequence(),
          awaited,
          executor.call_mismatch()};
}

Snapshot::Liveness Engine::liveness_of(size_t peer, const LinkState& link, const Traffic& traffic) {
  auto& [last_count, silence] = components_->silences[peer];
  const auto [count, blocked_milliseconds] = link.heartbeat;
  // On a congested link the heartbeat may be behind other bytes.
  if (std::exchange(last_count, count) != count || traffic.is_congested) silence.moved();
  return {link.is_connected, silence.seconds(), blocked_milliseconds[0] / 1e3,
          blocked_milliseconds[1] / 1e3};
}

std::optional<PeerStatus> Engine::status(size_t peer) {
  if (stopped()) return peer == rank_ ? last_status_ : std::nullopt;
  const std::lock_guard lock(submit_mutex_);
  if (knows(peer)) return read_status(components_->group.status(peer));
  return peer == rank_ ? last_status_ : std::nullopt;
}

PeerStatus Engine::read_status(const Status& status) {
  const auto seconds_since = [](const Word& time) {
    const Clock::time_point then{Clock::duration(time.load(acquire))};
    return std::chrono::duration<double>(Clock::now() - then).count();
  };
  PeerStatus seen{status.state.load(acquire),      {},
                  status.entered.load(acquire),    status.finished.load(acquire),
                  status.waited_for.load(acquire), seconds_since(status.waited_at),
                  seconds_since(status.flowed_at)};
  if (seen.state == State::failed) {
    seen.reason.assign(status.reason, std::min<size_t>(status.reason_bytes, Status::kReasonBytes));
  }
  return seen;
}

std::optional<std::pair<uint64_t, std::string>> Engine::record(size_t peer, uint64_t sequence) {
  if (stopped()) return std::nullopt;
  const std::lock_guard lock(submit_mutex_);
  if (!knows(peer)) return std::nullopt;
  std::string text;
  const auto contents = components_->group.status(peer).record(sequence).read(sequence, &text);
  if (!contents) return std::nullopt;
  return std::pair(contents->signature, text);
}

void Engine::announce_waiting(size_t for_peer, bool is_on_slow_link) {
  if (stopped()) return;
  const std::lock_guard lock(submit_mutex_);
  if (!components_) return;
  Status& status = components_->group.own().status();
  status.waited_for.store(for_peer, release);
  const auto now = Clock::now().time_since_epoch().count();
  status.waited_at.store(now, release);
  if (is_on_slow_link) status.flowed_at.store(now, release);
}

void Engine::announce_closing() {
  if (stopped()) return;
  const std::lock_guard lock(submit_mutex_);
  if (components_) components_->group.own().status().state.store(State::closing, release);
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
