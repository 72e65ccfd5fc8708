// What an engine reports: its pending work to the watchdog, and its status to peers on its host.
#include <algorithm>
#include <map>
#include <tuple>

#include "core/engine/engine.hpp"

namespace plait {

using enum std::memory_order;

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
    if (!link.failure.empty()) snapshot.failed_links.emplace_back(peer, link.failure);
    if (link.awaits_acknowledgement) snapshot.unacknowledged_links.push_back(peer);
    if (traffic[peer].any) snapshot.active_links.push_back(peer);
    snapshot.liveness.push_back(liveness_of(peer, link, traffic[peer]));
  }
  if (running_) snapshot.collective = pending_collective(traffic);
  snapshot.messages = pending_messages(traffic);
  return snapshot;
}

std::vector<Snapshot::Message> Engine::pending_messages(std::span<const Traffic> traffic) {
  const auto now = Clock::now();
  const Traffic of_anyone{.is_congested = std::ranges::any_of(traffic, &Traffic::is_congested)};
  std::map<std::tuple<int64_t, bool, Waiter, bool, bool>, Snapshot::Message> longest;
  for (Transfer* transfer : components_->matcher.pending()) {
    const Traffic& link = transfer->peer == kAnyPeer ? of_anyone : traffic[transfer->peer];
    const Request& request = *transfer->request;
    // A receive may be posted long before its message is due, so its time counts from the wait.
    const uint32_t waits = request.waits;
    const bool wait_begins =
        !transfer->sends() && std::exchange(transfer->waits_seen, waits) != waits;
    if (wait_begins || (transfer->is_under_way && link.any)) transfer->stall.moved();
    const Snapshot::Message message{
        {transfer->stall.seconds(now, link.is_congested), request.waiter(), link.is_congested,
         request.is_one_of_several},
        transfer->sends(),
        transfer->peer,
        transfer->envelope.tag,
        transfer->takes_any_tag,
        request.is_observed,
        transfer->serves_collective};
    auto& known = longest
                      .try_emplace({message.peer, message.sends, message.waiter,
                                    message.is_observed, message.is_one_of_several},
                                   message)
                      .first->second;
    if (message.stalled_seconds > known.stalled_seconds) known = message;
  }
  std::vector<Snapshot::Message> messages;
  for (const auto& [_, message] : longest) messages.push_back(message);
  return messages;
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
  return {{stall_.seconds(Clock::now(), is_on_slow_link), waiter, is_on_slow_link,
           running_->request->is_one_of_several},
          executor.sequence(),
          awaited,
          executor.call_mismatch()};
}

Snapshot::Liveness Engine::liveness_of(size_t peer, const LinkState& link, const Traffic& traffic) {
  auto& [last_count, silence] = components_->silences[peer];
  const auto [count, blocked_milliseconds] = link.heartbeat;
  // On a congested link the heartbeat may be behind other bytes.
  if (std::exchange(last_count, count) != count || traffic.is_congested) silence.moved();
  return {link.is_connected, silence.seconds(Clock::now()), blocked_milliseconds[0] / 1e3,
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

}  // namespace plait
