#pragma once

#include <optional>
#include <vector>

#include "core/rollout/player.hpp"
#include "core/rollout/recorder.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {

/// Which of the run's workers this is, and which life of it. Its random streams derive from this.
struct WorkerId {
  size_t index = 0;
  int64_t generation = 0;
  int64_t restarts = 0;
};

/// Samples fragments. Random streams belong to environments, not to workers, so the same
/// environments give the same steps however they are divided among workers.
///
///     begin(credit, weights);  while (!advance(seconds)) {}  finish();
class Sampler {
 public:
  Sampler(const RunSpec& spec, const WorkerId& id);

  void begin(const Credit& credit, const Weights& weights);
  /// Steps until the fragment is full (true) or `seconds` have passed (false). Allocates nothing.
  bool advance(double seconds);
  Fragment finish();

 private:
  void record_decisions();
  void record_outcomes();
  void end_episode(size_t env);
  void call_back(void (Callbacks::*hook)(const EpisodeView&, Metrics&), size_t env);

  const RunSpec& spec_;
  size_t first_env_;
  CallbackList callbacks_;
  Metrics called_back_;
  Player player_;
  std::vector<std::optional<Recorder>> recorders_;  ///< None for a frozen policy.

  struct Lane {
    Recorder* recorder = nullptr;
    size_t track = 0;
  };
  std::vector<Lane> lanes_;

  Fragment fragment_;
  std::vector<Episode> episodes_;
  std::vector<double> policy_returns_;
  size_t step_ = 0;
  double seconds_env_ = 0;
  double seconds_inference_ = 0;
  std::optional<Stopwatch> stopwatch_;
};

}  // namespace troupe
