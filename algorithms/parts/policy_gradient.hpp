#pragma once

#include "algorithms/networks/actor_critic.hpp"
#include "algorithms/parts/returns.hpp"

namespace troupe {

/// The options, model and policy that the actor-critic algorithms share. Each has its own plan, advantages
/// and loss, and declares the further options that those use.
class PolicyGradientAlgorithm : public GraphAlgorithm {
 public:
  void declare(Options& options) override;
  void suit(Defaults& defaults) const override;
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return model_.model(config, agent);
  }
  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }
  void explain(Graph& g) const final { explain_value(g); }
  Training training() const override;
  bool has_central_critic() const final { return model_.central_critic; }

 protected:
  static double first_rate(const Task& task) { return task.has_pictures() ? 5e-4 : 1e-3; }

  void declare_reward_scaling(Options& options);
  void declare_clipping(Options& options, Schedule& clip);
  void declare_vtrace(Options& options, VTraceLimits& limits);
  void declare_policy_lag(Options& options);
  void declare_batch_steps(Options& options);

  /// Each batch is as many steps as one fragment from every worker.
  DataPlan round_plan(const Config& config) const;
  /// No rounds: each batch is the first `batch_steps` to arrive, from whichever workers.
  DataPlan stream_plan(const Config& config) const;
  /// The defaults that go with that.
  static void set_stream_defaults(Config& config);
  /// For `suit`: keeps the steps under way, and so the lag, the same with any number of workers.
  void divide_stream(Defaults& defaults) const;

  const CriticOptions& critic() const { return model_.critic; }
  bool shares_network() const { return model_.shared; }
  /// `standardised`, if `algorithm.normalize_advantages` says so.
  Value normalised(Graph& g, const Value& advantage) const;
  /// The log of the action's probability under `policy` over that under the policy that took it.
  static Value log_ratio(Graph& g, const Distribution& policy);

  struct Losses {
    Value policy_loss;
    Value entropy;
    Value value_loss;
  };

  /// Reports those, `kl`, and `clip_fraction`, which is 0 without a `clip`.
  static void report(Graph& g, const Losses& losses, const Value& log_ratio,
                     const std::optional<Value>& clip = {});

  double gamma_ = 0.99;
  double lambda_ = 0.95;
  double value_weight_ = 0.5;
  Schedule entropy_weight_{0};
  bool normalize_advantages_ = true;
  bool normalize_rewards_ = false;
  bool unrolls_in_prepare_ = false;
  OptimiserOptions optimiser_{.learning_rate = Schedule(1e-3)};
  size_t epochs_ = 1;
  size_t minibatch_size_ = SIZE_MAX;
  size_t fragment_steps_ = 16;
  size_t batch_steps_per_worker_ = 0;
  KlOptions kl_;
  double value_clip_ = infinity;

 private:
  ActorCriticOptions model_;
  CriticTraining critic_;
  double least_advantage_std_ = 0;
  size_t sequence_length_ = 16;
  std::optional<int64_t> batch_steps_;
  mutable std::optional<int64_t> max_policy_lag_;  ///< The plan settles it, so the resolved config has it.
};

}  // namespace troupe
