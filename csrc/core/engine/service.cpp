#include "core/engine/service.hpp"

#include "core/engine/engine.hpp"

namespace plait {
namespace {

// A blocked sender on this host rings the service's doorbell. One on another host cannot, so
// sockets are looked at: soon again while they have been filling, and then ever less often.
constexpr Clock::duration kSoonestLook = std::chrono::milliseconds(1);
constexpr Clock::duration kLatestLook = std::chrono::milliseconds(100);

}  // namespace

void Service::start(Clock::duration heartbeat_period) {
  if (thread_.joinable()) return;
  thread_ = start_thread("plait-service", [=, this] { run(heartbeat_period); });
}

void Service::stop() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  header_.service_doorbell.ring();
  thread_.join();
}

void Service::add(Engine& engine) {
  const std::lock_guard lock(mutex_);
  engines_.push_back(&engine);
  if (engine.spans_hosts()) has_sockets_ = true;
}

void Service::remove(Engine& engine) {
  const std::lock_guard lock(mutex_);
  std::erase(engines_, &engine);
}

void Service::report_blocked(bool is_main_thread, uint64_t milliseconds) {
  auto& longest = blocked_milliseconds_[!is_main_thread];
  for (uint64_t known = longest; known < milliseconds;) {
    if (longest.compare_exchange_weak(known, milliseconds)) break;
  }
}

void Service::run(Clock::duration heartbeat_period) {
  auto next_beat = Clock::now(), drained_at = next_beat;
  while (!stopping_) {
    const auto now = Clock::now();
    if (now >= next_beat) {
      beat();
      next_beat = now + heartbeat_period;
    }
    const auto next_look = now + std::clamp(now - drained_at, kSoonestLook, kLatestLook);
    const auto has_news = [&] {
      const bool moved = drain();
      if (moved) drained_at = now;
      return moved || stopping_;
    };
    header_.service_doorbell.sleep_unless(
        has_news, has_sockets_ ? std::min(next_beat, next_look) : next_beat);
  }
}

void Service::beat() {
  const Heartbeat heartbeat{
      header_.beats + 1,
      {blocked_milliseconds_[0].exchange(0), blocked_milliseconds_[1].exchange(0)}};
  header_.publish(heartbeat);
  const std::lock_guard lock(mutex_);
  for (Engine* engine : engines_) engine->send_heartbeat(heartbeat);
}

bool Service::drain() {
  const std::lock_guard lock(mutex_);
  bool moved = false;
  for (Engine* engine : engines_) moved |= engine->drain_if_idle();
  return moved;
}

}  // namespace plait
