// Proximal policy optimisation (Schulman et al. 2017).

#include "algorithms/built_in.hpp"
#include "algorithms/parts/curiosity.hpp"
#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {
namespace {

class Ppo final : public GraphAlgorithm {
 public:
  void declare(Options& o) override {
    options_.declare(o);
    clipping_.declare(o);
    curiosity_.declare(o);
  }

  void suit(Defaults& d) const override {
    const bool has_time = !d.ends_before(500'000);
    // A grid is learnt so fast that the policy otherwise settles on the first way that scores.
    const bool explores = d.task.league || curiosity_.active() || d.task.continuous_actions > 0;
    if (d.since(3) && d.task.has_grids() && has_time && !explores) d.set("algorithm.entropy_weight", 0.04);
    options_.set_defaults(d);
    curiosity_.suit(d);
    // A trained policy has more to lose than to gain from a long step.
    d.set("algorithm.adaptive_kl", d.since(3) && d.task.pretrained ? 0.004 : 0.02);
    d.divide_round(
        {.envs = 16, .fragment_steps = has_time ? 128U : 64U, .shortest = shortest_fragment(d.task)});
    if (d.task.has_many_copies()) {
      suit_many_copies(d);
    } else if (d.task.image_side > 0) {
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

  /// A shared network gives the values with the actions, which saves the learner a pass.
  void settle(const Config& config) override {
    curiosity_.settle(config);
    const bool same_weights = !config.workers.sample_async && !config.env.is_external();
    workers_record_values_ = same_weights && options_.networks.shared;
    clipping_.kl.starts_low_after_warmup = config.version > 2;
  }

  DataPlan plan(const Config& config) const override {
    return plan_of_rounds(config, options_.fragment_steps);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = options_.networks.model(config, agent);
    curiosity_.add_networks(model, config, agent, options_.networks.critic);
    return model;
  }
  bool has_central_critic() const override { return options_.networks.central_critic; }

  Value act(Graph& g, bool explore) const override {
    if (workers_record_values_) g.define("value", state_value(g));
    return sample_action(g, explore);
  }
  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override {
    Training training = clipping_.applied_to(options_.training());
    curiosity_.add_to(training);
    return training;
  }

  void close(Graph& g) const override {
    if (workers_record_values_) g.define("value", state_value(g));
  }

  /// Equations 11 and 12.
  void prepare(Graph& g) const override {
    const Value value = workers_record_values_ ? g.column("value") : state_value(g);
    options_.define_targets(g, value, gae(g, value, options_.gamma, options_.lambda));
    clipping_.remember(g, value);
    if (curiosity_.active()) curiosity_.prepare(g, options_.lambda);
  }

  /// The clipped objective of equation 7, in the loss of equation 9.
  void loss(Graph& g) const override {
    const ProductDistribution policy = action_distribution(g);
    Value advantage = g.column("advantage");
    if (curiosity_.active()) advantage = advantage + curiosity_.learn(g, options_.value_weight);
    const Value ratio = exp(log_ratio(g, policy));
    const Value clip = g.scheduled(clipping_.clip);

    const Value policy_loss = -mean(clipped_objective(ratio, advantage, clip));
    const Value value_loss = mean(clipping_.value_error(g));
    options_.minimise(g, policy, {policy_loss, value_loss}, clip);
  }

 private:
  /// A simulator of many copies has 24 steps, where that leaves a hundred rounds.
  static size_t shortest_fragment(const Task& task) {
    if (!task.has_many_copies()) return 8;
    const auto steps = static_cast<size_t>(task.env_steps.value_or(INT64_MAX));
    return std::clamp<size_t>(steps / 100 / task.batched_copies, 8, 24);
  }

  /// Rudin et al. 2022, "Learning to walk in minutes using massively parallel deep reinforcement learning".
  void suit_many_copies(Defaults& d) const {
    d.set("algorithm.epochs", 5);
    d.set_anew("algorithm.minibatch_size", d.minibatch_for_many_copies(clipping_.epochs).value_or(256));
    d.set("algorithm.max_gradient_norm", 1);
    if (d.task.continuous_actions == 0 || d.task.image_side > 0 || d.task.is_small()) return;
    d.set("model.hidden", "[256, 128, 128]");
    d.set("model.activation", "'elu'");
  }

  PolicyGradientOptions options_{.fragment_steps = 64};
  ClippingOptions clipping_;
  Curiosity curiosity_;
  bool workers_record_values_ = false;
};

const bool registered =
    register_built_in<Ppo>("ppo", "Proximal policy optimisation, for any kind of action.");

}  // namespace
}  // namespace troupe
