#include "core/engine/process.hpp"

#include <algorithm>

namespace plait {
namespace {

// It never spins: the cores are there for the computation that it overlaps with.
constexpr auto kProgressYield = std::chrono::microseconds(100);

}  // namespace

void Process::adopt(Engine& engine) {
  {
    const std::lock_guard lock(mutex_);
    const auto is_it = [&](const auto& known) { return known.lock().get() == &engine; };
    if (std::ranges::none_of(adopted_, is_it)) adopted_.push_back(engine.weak_from_this());
  }
  wake();
}

std::vector<std::shared_ptr<Engine>> Process::busy_engines() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Engine>> engines;
  std::erase_if(adopted_, [&](const auto& known) {
    const auto engine = known.lock();
    if (!engine || !engine->busy()) return true;
    engines.push_back(engine);
    return false;
  });
  return engines;
}

void Process::drive() {
  const auto tick = Clock::now() + kTick;
  Backoff backoff({}, kProgressYield);
  auto engines = busy_engines();
  bool ours = false;  // whether any engine is this thread's to drive
  const auto advance = [&](bool thorough) {
    if (changed_.exchange(false)) engines = busy_engines();
    bool moved = ours = false;
    for (const auto& engine : engines) {
      if (!engine->busy() || engine->attended()) continue;
      ours = true;
      moved |= engine->advance(thorough);
      if (engine->troubled()) interrupted_ = true;
    }
    return moved;
  };
  while (!interrupted_.exchange(false)) {
    bool moved = advance(false);
    const auto now = Clock::now();
    if (now >= tick) return;
    if (!ours) {
      idle_.sleep_unless([&] { return changed_ || interrupted_; }, tick);
    } else if (!moved && !backoff.linger(now)) {
      doorbell().sleep_unless([&] { return (moved = advance(true)) || !ours || interrupted_; },
                              tick);
    }
    if (moved) backoff.reset();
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

void Process::interrupt() {
  interrupted_ = true;
  wake();
}

void Process::wake() {
  changed_ = true;
  idle_.ring();
  doorbell().ring_after_fence();
}

void Process::announce_finished() {
  // Another thread may be asleep, waiting for what this one has finished.
  doorbell().ring();
  if (eager_) interrupt();
}

}  // namespace plait
