#pragma once

// What the actor-critic algorithms share: sets of options, each with what it decides, and parts of a loss.

#include "algorithms/networks/actor_critic.hpp"
#include "algorithms/parts/returns.hpp"

namespace troupe {

struct PolicyGradientOptions {
  size_t fragment_steps = 16;
  double gamma = 0.99;
  double lambda = 0.95;
  double value_weight = 0.5;
  Schedule entropy_weight{0};
  bool normalize_advantages = true;
  double least_advantage_std = 0;
  bool normalize_rewards = true;
  size_t sequence_length = 16;
  OptimiserOptions optimiser{.learning_rate = Schedule(1e-3)};
  CriticTraining critic = {};
  ActorCriticOptions networks = {};

  void declare(Options& options);
  void set_defaults(Defaults& defaults) const;
  /// One update for each batch.
  Training training() const;

  /// Defines the columns `advantage` and `return`. The advantage is multiplied by any `weight`.
  void define_targets(Graph& g, const Value& value, const Estimate& estimate,
                      const std::optional<Value>& weight = {}) const;

  struct Losses {
    Value policy;
    Value value;
  };
  /// Minimises those with the entropy bonus, and reports them with `kl` and `clip_fraction`, which is 0
  /// without a `clip`.
  void minimise(Graph& g, const Distribution& policy, const Losses& losses,
                const std::optional<Value>& clip = {}) const;
};

/// The default learning rate at the start of a run.
inline double first_learning_rate(const Task& task) {
  return task.has_pictures() ? 5e-4 : 1e-3;
}

/// The log of the action's probability under `policy` over that under the policy that took it.
Value log_ratio(Graph& g, const Distribution& policy);

/// The plain policy gradient (Mnih et al. 2016, section 4), on the columns of `define_targets`.
void advantage_actor_critic_loss(Graph& g, const PolicyGradientOptions& options);

/// The clipped objective of Schulman et al. 2017, equation 7.
inline Value clipped_objective(const Value& ratio, const Value& advantage, const Value& clip) {
  return min(ratio * advantage, clamp(ratio, 1 - clip, 1 + clip) * advantage);
}

/// Several passes over a batch, each held near the policy that sampled it.
struct ClippingOptions {
  Schedule clip{0.2};
  size_t epochs = 10;
  size_t minibatch_size = 256;
  double value_clip = infinity;
  KlOptions kl = {};

  void declare(Options& options);
  Training applied_to(Training training) const;

  /// For `prepare`: what `value_error` needs of the value before the updates.
  void remember(Graph& g, const Value& value) const;
  /// The squared error; with `value_clip`, as pessimistic as the policy's objective.
  Value value_error(Graph& g) const;
};

void declare_vtrace(Options& options, VTraceLimits& limits);

/// No rounds: each batch is the first `batch_steps` to arrive, from whichever workers.
class StreamOptions {
 public:
  /// With 0, a batch is one fragment, and there is no option for it.
  explicit StreamOptions(size_t batch_steps_per_worker) : per_worker_(batch_steps_per_worker) {}

  static void set_defaults(Config& config);
  void declare(Options& options);
  /// Keeps the steps under way, and so the lag, the same with any number of workers.
  void divide(Defaults& defaults) const;
  /// Works out a limit on lag that was not given, so that the resolved config has it.
  void settle(const Config& config, const Training& training);
  DataPlan plan(const Config& config, size_t fragment_steps) const;

 private:
  int64_t batch_steps(const Config& config) const;

  size_t per_worker_;
  std::optional<int64_t> batch_steps_;
  std::optional<int64_t> max_policy_lag_;
};

}  // namespace troupe
