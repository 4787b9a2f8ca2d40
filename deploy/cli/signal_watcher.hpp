#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

namespace troupe::cli {

/// `timeout` and some shells signal both the process and its group, which is one request, not two.
constexpr double repeat_seconds = 0.25;

/// Each saves a checkpoint and stops. Schedulers send the last three as a warning of the end.
constexpr std::array stopping_signals{SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};

/// Holds those back from this thread and from every thread that it starts later, so that a `SignalWatcher`
/// gets them. Under `nohup`, SIGHUP stays ignored.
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

  /// 128 plus the first signal's number, or 0.
  int exit_status() const { return received_ != 0 ? 128 + received_ : 0; }

 private:
  std::atomic<int> received_ = 0;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace troupe::cli
