#include "deploy/cli/signal_watcher.hpp"

#include <cstdlib>

#include <pthread.h>

#include "core/support/stopwatch.hpp"

namespace troupe::cli {
namespace {

/// Wakes the watcher when it is no longer needed. It is harmless from anywhere else.
constexpr int wake_up = SIGURG;

}  // namespace

HeldSignals::HeldSignals() {
  sigemptyset(&held_);
  sigaddset(&held_, wake_up);
  for (const int signal : stopping_signals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&held_, signal);
  }
  pthread_sigmask(SIG_BLOCK, &held_, &previous_);
}

HeldSignals::~HeldSignals() {
  pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

SignalWatcher::SignalWatcher(const HeldSignals& signals, std::function<void()> on_first)
    : thread_([this, held = signals.set(), on_first = std::move(on_first)] {
        Stopwatch since_first;
        for (int signal = 0; sigwait(&held, &signal) == 0 && !done_;) {
          if (signal == wake_up) continue;
          if (received_ == 0) {
            received_ = signal;
            since_first.lap();
            on_first();
          } else if (signal == SIGINT && since_first.seconds() > repeat_seconds) {
            std::_Exit(128 + signal);
          }
        }
      }) {}

SignalWatcher::~SignalWatcher() {
  done_ = true;
  pthread_kill(thread_.native_handle(), wake_up);
  thread_.join();
}

}  // namespace troupe::cli
