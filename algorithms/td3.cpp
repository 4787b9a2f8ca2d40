// Twin delayed deep deterministic policy gradients (Fujimoto et al. 2018). With one critic, no delay and no
// target noise it is DDPG (Lillicrap et al. 2016).

#include "algorithms/built_in.hpp"
#include "algorithms/parts/action_values.hpp"
#include "algorithms/parts/continuous_control.hpp"

namespace troupe {
namespace {

class Td3 final : public GraphAlgorithm {
 public:
  Td3() {
    replay_.batch_size = 128;
    replay_.updates_per_step = 1;
  }

  void set_defaults(Config& config) const override {
    config.model.activation = "relu";
    config.workers.envs = 1;
  }

  void declare(Options& o) override {
    declare_fragment_steps(o, fragment_steps_);
    o.add("algorithm.gamma", &replay_.gamma, "The discount factor.").within(0, 1);
    o.add("algorithm.critics", &critics_,
          "The number of critics. The target takes the lowest of their values.")
        .within(1, 10);
    declare_policy_delay(o, delay_);
    o.add("algorithm.target_noise", &target_noise_,
          "The standard deviation of noise on the target's action, in half-widths of its range.")
        .within(0, 10);
    o.add("algorithm.target_noise_clip", &target_noise_clip_, "The bound at which that noise is clipped.")
        .within(0, 10)
        .only_with("algorithm.target_noise above 0", [this] { return target_noise_ > 0; });
    o.add("algorithm.exploration_noise", &exploration_noise_,
          "The standard deviation of noise on workers' actions, in the same units.")
        .within(0, 10);
    exploration_.declare(o);
    declare_reward_normalisation(o, normalize_rewards_);
    optimiser_.declare(o);
    critic_training_.declare(o);
    targets_.declare(o);
    critic_.declare(o);
    recurrence_.declare(o, replay_);
    declare_squash(o, squash_);
    replay_.declare(o);
    demonstrations_.declare_as_demonstrations(o);
  }

  void suit(Defaults& d) const override { set_continuous_control_defaults(d, replay_, recurrence_); }

  DataPlan plan(const Config& config) const override {
    return replay_plan(replay_, fragment_steps_, config.workers.sample_async, demonstrations_);
  }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    require_bounded_box(config, agent);
    ModelSpec model = start_model_for_critics(config, agent, recurrence_);
    add_head(model, config, "policy", agent.action.size(), 0.01F);
    model.greedy = {.network = "policy", .squashed = squash_};
    model.end_acting_part();
    for (const std::string& name : critic_names(critics_))
      add_q_network(model, config, critic_, name, agent.action);
    return model;
  }

  Value act(Graph& g, bool explore) const override {
    const Value action = bounded(outputs(g, g.observation(), At::current));
    if (!explore) return action;
    const Value deviation = g.scheduled(exploration_noise_);
    return exploration_.act(g, [&](const Value& z) { return clamp(action + deviation * z, -1, 1); });
  }

  void explain(Graph& g) const override {
    g.define("value", -highest(-pooled_q(g, critics_, g.observation(), act(g, false), At::current)));
  }

  Training training() const override {
    std::vector groups =
        critic_training_.split({.optimiser = optimiser_, .targets = targets_}, critic_names(critics_));
    ParameterGroup own = groups[0];
    own.name = "policy";
    own.parts = policy_parts();
    own.period = delay_;
    if (anchored()) own.targets = {.period = INT64_MAX};
    groups.push_back(std::move(own));
    return {.groups = std::move(groups), .replay = &replay_, .normalize_rewards = normalize_rewards_};
  }

  /// Algorithm 1.
  void loss(Graph& g) const override {
    train_critics(g);
    train_policy(g);
  }

 private:
  /// Then the policy's target network keeps its first weights, and the policy itself chooses the next action.
  bool anchored() const { return critic_training_.warmup_steps > 0; }

  static Value outputs(Graph& g, const Value& observation, At at) {
    return g.network("policy", {policy_features(g, observation, at)}, at);
  }

  Value bounded(const Value& outputs) const { return squash_ ? tanh(outputs) : clamp(outputs, -1, 1); }

  void train_critics(Graph& g) const {
    const Value next = g.next_observation();
    Value next_action = stop_gradient(bounded(outputs(g, next, anchored() ? At::frozen : At::target)));
    if (target_noise_ > 0) {
      const Value noise = target_noise_ * g.normal(next_action.width());
      next_action = clamp(next_action + clamp(noise, -target_noise_clip_, target_noise_clip_), -1, 1);
    }
    const Value next_values = pooled_q(g, critics_, next, next_action, At::target);
    const Value q = pooled_q(g, critics_, g.observation(), g.action(), At::current);
    const Value errors = q - replay_target(g, -highest(-next_values));
    const Value q_loss = mean(importance_weight(g, replay_) * sum(square(errors)));
    g.minimise(q_loss);
    g.prioritise(average(abs(errors)));
    g.report("q_loss", q_loss);
    g.report("q_mean", q);
  }

  void train_policy(Graph& g) const {
    const Value raw = outputs(g, g.observation(), At::current);
    Value action = bounded(raw);
    if (!squash_) {
      // Clipping has no gradient, so one passes straight through, and a spring pulls the outputs back.
      const Value excess = raw - stop_gradient(action);
      g.minimise(mean(sum(square(excess))));
      action = raw - stop_gradient(excess);
    }
    const Value q = q_value(g, "q1", g.observation(), action, At::frozen);
    g.minimise(-mean(q));
    g.report("policy_loss", -mean(q));
    if (anchored()) anchor_policy(g, critic_training_, q, raw - outputs(g, g.observation(), At::target));
  }

  size_t fragment_steps_ = 8;
  size_t critics_ = 2;
  int64_t delay_ = 2;
  double target_noise_ = 0.2;
  double target_noise_clip_ = 0.5;
  Schedule exploration_noise_{0.2};
  bool squash_ = true;
  bool normalize_rewards_ = false;
  Exploration exploration_;
  ReplayPlan replay_;
  OfflinePlan demonstrations_;
  Recurrence recurrence_;
  CriticOptions critic_;
  CriticTraining critic_training_;
  OptimiserOptions optimiser_{
      .learning_rate = Schedule(1e-3), .max_gradient_norm = infinity, .adam_epsilon = 1e-8};
  TargetOptions targets_{.period = 1, .tau = 0.005};
};

const bool registered = register_built_in<Td3>(
    "td3", "Twin delayed deterministic policy gradients from replay, and DDPG, for continuous actions.");

}  // namespace
}  // namespace troupe
