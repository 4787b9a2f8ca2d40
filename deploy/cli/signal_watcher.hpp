#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

namespace troupe::cli {

/// Holds back SIGINT, SIGTERM and SIGHUP from this thread and from every thread that it starts
/// later, so that a `SignalWatcher` gets them. Under `nohup`, SIGHUP stays ignored.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  const sigset_t& set() const { return held_; }

 private:
  sigset_t held_{};
  sigset_t previous_{};
};

/// Calls `on_first` on a thread of its own at the first held signal. A later SIGINT ends the process.
class SignalWatcher {
 public:
  SignalWatcher(const HeldSignals& signals, std::function<void()> on_first);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher();

  /// The first signal's number, or 0.
  int received() const { return received_; }

 private:
  std::atomic<int> received_ = 0;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace troupe::cli
