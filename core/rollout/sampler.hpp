#pragma once

#include <optional>
#include <vector>

#include "core/rollout/fragment_source.hpp"
#include "core/rollout/player.hpp"
#include "core/rollout/recorder.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {

/// Samples fragments. Random streams belong to environments, not to workers, so the same
/// environments give the same steps however they are divided among workers.
class Sampler final : public FragmentSource {
 public:
  Sampler(const RunSpec& spec, const WorkerId& id);

  void begin(const Credit& credit, const Weights& weights) override;
  /// Allocates nothing.
  bool advance(double seconds) override;
  Fragment finish() override;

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
