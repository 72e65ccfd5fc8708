// Undoes what foreign code does to the handlers of signals.
#pragma once

#include <pthread.h>

#include <array>
#include <csignal>

namespace plait {

// Some libraries install handlers as they are loaded, and Ctrl-C would then end the process at
// once. Signals wait meanwhile, and threads that are started meanwhile never take any.
class SignalGuard {
 public:
  SignalGuard() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask_);
    for (int signal = 1; signal < kSignals; ++signal) sigaction(signal, nullptr, &actions_[signal]);
  }
  SignalGuard(const SignalGuard&) = delete;

  ~SignalGuard() {
    for (int signal = 1; signal < kSignals; ++signal) {
      struct sigaction now{};
      sigaction(signal, nullptr, &now);
      if (now.sa_handler != actions_[signal].sa_handler)
        sigaction(signal, &actions_[signal], nullptr);
    }
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

 private:
  static constexpr int kSignals = 32;  // without the real-time ones

  sigset_t mask_;
  std::array<struct sigaction, kSignals> actions_{};
};

}  // namespace plait
