#include "core/engine/process.hpp"

#include <algorithm>

namespace plait {
namespace {

using namespace std::chrono_literals;

// It never spins: the cores are there for the computation that it overlaps with.
constexpr auto kProgressYield = 100us;
// For so long after a caller has left work, the progress thread naps and need not be woken.
constexpr auto kNap = 1ms, kWatchful = 20ms;
// Receives that have been pending for a while are looked at less often.
constexpr auto kQuietTick = 500ms, kQuietAfter = 1000ms;

}  // namespace

void Process::adopt(Engine& engine) {
  const std::lock_guard lock(mutex_);
  adopted_.push_back(engine.weak_from_this());
  changed_ = true;
}

std::vector<std::shared_ptr<Engine>> Process::adopted_engines() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Engine>> engines;
  std::erase_if(adopted_, [&](const auto& known) {
    const auto engine = known.lock();
    if (!engine || engine->stopped()) return true;
    engines.push_back(engine);
    return false;
  });
  return engines;
}

void Process::drive(bool has_had_work) {
  const auto began = Clock::now();
  Backoff backoff({}, kProgressYield);
  auto engines = adopted_engines();
  struct {
    bool moved, busy, ours, has_caller, only_listens;
  } pass;
  const auto advance = [&](bool thorough) {
    if (changed_.exchange(false)) engines = adopted_engines();
    pass = {.has_caller = has_new_work_.exchange(false), .only_listens = true};
    for (const auto& engine : engines) {
      if (!engine->busy()) continue;
      pass.busy = true;
      if (engine->attended()) continue;
      pass.ours = true;
      pass.has_caller |= engine->take_activity();
      pass.moved |= engine->advance(thorough);
      pass.only_listens &= engine->only_listens();
      if (engine->troubled()) interrupted_ = true;
    }
    has_had_work |= pass.busy || pass.has_caller;
    if (pass.has_caller) caller_seen_at_ = Clock::now();
    return pass.moved || pass.has_caller;
  };
  while (!interrupted_.exchange(false)) {
    advance(true);
    const auto now = Clock::now();
    const bool is_quiet = pass.busy && pass.only_listens && now - caller_seen_at_ > kQuietAfter;
    const auto tick = began + (is_quiet ? kQuietTick : kTick);
    if (has_had_work && now >= tick) return;
    if (pass.moved) {
      backoff.reset();
    } else if (pass.ours ? pass.has_caller && !is_hurried_ : now - caller_seen_at_ < kWatchful) {
      // On the process's doorbell, each signal of a peer would cost that peer a system call.
      idle_.sleep_unless([&] { return changed_ || interrupted_; }, now + kNap);
    } else if (!pass.ours || !backoff.linger(now)) {
      is_parked_ = !pass.ours || is_quiet;
      const bool was_ours = pass.ours;
      const auto news = [&] { return advance(true) || pass.ours != was_ours || interrupted_; };
      (was_ours ? doorbell() : idle_).sleep_unless(news, has_had_work ? tick : now + 1h);
      is_parked_ = false;
      if (pass.moved) backoff.reset();
    }
  }
}

void Process::stop_service() {
  // In a forked child its thread did not come along, so it can be neither used nor destroyed.
  is_ours() ? service_->stop() : void(service_.release());
}

void Process::disown() {
  stop_service();
  heap_->disown();
}

void Process::hurry() {
  is_hurried_ = true;
  wake();
}

void Process::interrupt() {
  is_hurried_ = false;
  interrupted_ = true;
  wake();
}

void Process::wake() {
  changed_ = true;
  idle_.ring();
  doorbell().ring_after_fence();
}

}  // namespace plait
