// Proximal policy optimisation (Schulman et al. 2017).

#include "algorithms/ppo.hpp"

#include "algorithms/built_in.hpp"
#include "algorithms/parts/curiosity.hpp"

namespace troupe {

/// The clipped objective of equation 7, in the loss of equation 9.
void ClippedPolicyGradient::loss(Graph& g) const {
  const ProductDistribution policy = action_distribution(g);
  const Value advantage = advantage_of(g);
  const Value ratio = exp(log_ratio(g, policy));
  const Value clip = g.scheduled(clip_);

  const Value policy_loss = -mean(min(ratio * advantage, clamp(ratio, 1 - clip, 1 + clip) * advantage));
  const Value value_loss = mean(value_error(g));
  const Value entropy = mean(policy.entropy());
  g.minimise(policy_loss + value_weight_ * value_loss - g.scheduled(entropy_weight_) * entropy);
  report(g, {policy_loss, entropy, value_loss}, log_ratio(g, policy), clip);
}

/// With `value_clip`, as pessimistic as the policy's objective.
Value ClippedPolicyGradient::value_error(Graph& g) const {
  const Value value = state_value(g);
  const Value error = square(value - g.column("return"));
  if (value_clip_ == infinity) return error;
  const Value before = g.column("value_before");
  return max(error, square(clamp(value, before - value_clip_, before + value_clip_) - g.column("return")));
}

void ClippedPolicyGradient::define_targets(Graph& g, const Value& value, const Estimate& estimate) const {
  g.define("advantage", normalised(g, estimate.advantage));
  g.define("return", estimate.target);
  if (value_clip_ < infinity) g.define("value_before", value);
  g.report("explained_variance", explained_variance(g, value, estimate.target));
}

namespace {

class Ppo final : public ClippedPolicyGradient {
 public:
  Ppo() {
    fragment_steps_ = 64;
    epochs_ = 10;
    minibatch_size_ = 256;
    normalize_rewards_ = true;
  }

  void declare(Options& options) override {
    PolicyGradientAlgorithm::declare(options);
    declare_reward_scaling(options);
    declare_clipping(options, clip_);
    curiosity_.declare(options);
  }

  void suit(Defaults& d) const override {
    PolicyGradientAlgorithm::suit(d);
    curiosity_.suit(d);
    d.set("algorithm.adaptive_kl", 0.02);
    const bool has_time = !d.ends_before(500'000);
    d.divide_round({.envs = 16, .fragment_steps = has_time ? 128U : 64U, .shortest = 8});
    if (d.task.image_side > 0) {
      d.set("algorithm.epochs", 4);
    } else if (d.task.continuous_actions > 0) {
      d.set("algorithm.minibatch_size", 128);
      if (has_time) d.let_rate_fall(3e-4);
    } else if (has_time && d.task.numbers > 0) {
      // Looking further ahead makes advantages noisier, too much so for short runs and tabular tasks.
      d.set("algorithm.gamma", 0.995);
      d.set("algorithm.lambda", 0.98);
    }
  }

  DataPlan plan(const Config& config) const override {
    const bool same_weights = !config.workers.sample_async && !config.env.is_external();
    workers_record_values_ = same_weights && shares_network();
    return round_plan(config);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = PolicyGradientAlgorithm::model(config, agent);
    curiosity_.add_networks(model, config, agent, critic());
    return model;
  }

  Training training() const override {
    Training training = PolicyGradientAlgorithm::training();
    curiosity_.add_to(training);
    return training;
  }

  Value act(Graph& g, bool explore) const override {
    if (workers_record_values_) g.define("value", state_value(g));
    return sample_action(g, explore);
  }

  void close(Graph& g) const override {
    if (workers_record_values_) g.define("value", state_value(g));
  }

  /// Equations 11 and 12.
  void prepare(Graph& g) const override {
    const Value value = workers_record_values_ ? g.column("value") : state_value(g);
    define_targets(g, value, gae(g, value, gamma_, lambda_));
    if (curiosity_.active()) curiosity_.prepare(g, lambda_);
  }

 private:
  Value advantage_of(Graph& g) const override {
    const Value own = ClippedPolicyGradient::advantage_of(g);
    return curiosity_.active() ? own + curiosity_.learn(g, value_weight_) : own;
  }

  Curiosity curiosity_;

  /// A shared network gives them with the actions, which saves the learner a pass. The plan settles it.
  mutable bool workers_record_values_ = false;
};

const bool registered =
    register_built_in<Ppo>("ppo", "Proximal policy optimisation, for any kind of action.");

}  // namespace
}  // namespace troupe
