#pragma once

// Hooks into a run: `Callbacks` and `register_callbacks`.

#include <memory>
#include <span>
#include <vector>

#include <troupe/env.hpp>

#include "core/data/flow.hpp"
#include "core/data/trajectory.hpp"
#include "core/reporting/report.hpp"
#include "core/support/registry.hpp"

namespace troupe {

/// A training episode as it stands.
struct EpisodeView {
  size_t env = 0;  ///< The environment's number in the run.
  int64_t length = 0;
  double total_return = 0;
  std::span<const Agent> agents;  ///< With the last step's actions, rewards and observations.
};

/// One learner's rows of the minibatch of one update.
struct BatchView {
  std::string_view policy;
  const Batch& rows;  ///< There may be none, when there are more learners than rows.
  Clock clock;
  size_t learner = 0;
};

/// Hooks into a run. Each actor makes an instance of its own and calls it on its own thread, so an
/// instance needs no lock, and sees only that actor's hooks. Whatever is logged to `metrics` reaches
/// `metrics.jsonl`.
class Callbacks {
 public:
  virtual ~Callbacks() = default;

  /// In a rollout worker.
  virtual void on_episode_start(const EpisodeView& /*episode*/, Metrics& /*metrics*/) {}
  virtual void on_episode_step(const EpisodeView& /*episode*/, Metrics& /*metrics*/) {}
  virtual void on_episode_end(const EpisodeView& /*episode*/, Metrics& /*metrics*/) {}
  /// `trajectories` has one for each policy.
  virtual void on_sample_end(std::span<const Batch> /*trajectories*/, Metrics& /*metrics*/) {}

  /// Wherever gradients are computed, once for each update and policy. Means are weighted by rows.
  virtual void on_learn_on_batch(const BatchView& /*batch*/, Metrics& /*metrics*/) {}

  /// In the coordinator, before a report is written. It may add to it.
  virtual void on_train_result(Report& /*report*/) {}
};

/// Makes `T` available to the config's `callbacks`.
template <class T>
bool register_callbacks(const std::string& name, const std::string& summary) {
  return Registry<Callbacks>::add<T>(name, summary);
}

using CallbackList = std::vector<std::unique_ptr<Callbacks>>;

}  // namespace troupe
