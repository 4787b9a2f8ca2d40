// Conservative Q-learning (Kumar et al. 2020): SAC on a data set, with a term that pushes Q down on actions
// that the data set does not have.

#include <numbers>

#include "algorithms/built_in.hpp"
#include "algorithms/parts/offline_learning.hpp"
#include "algorithms/parts/soft_policy.hpp"

namespace troupe {
namespace {

class Cql final : public GraphAlgorithm {
 public:
  bool offline() const override { return true; }
  void set_defaults(Config& config) const override { config.model.activation = "relu"; }

  void suit(Defaults& d) const override {
    set_reward_normalisation_defaults(d);
    if (d.since(3)) d.normalize_observations();
    options_.recurrence.suit_data_set(d);
    if (d.task.continuous_actions > 0) {
      if (options_.normalize_rewards) d.set("algorithm.conservative_weight", 0.1);
      return;
    }
    set_offline_defaults(d);
    d.set("model.squash", false);
    d.set("algorithm.conservative_weight", 2);
  }

  void declare(Options& o) override {
    options_.declare(o);
    options_.replay.declare_batch_size(o);
    o.add("algorithm.conservative_weight", &weight_, "The weight of the conservative term.").within(0, 1e6);
    o.add("algorithm.conservative_actions", &actions_,
          "Actions that the term samples of each kind: uniform, from the policy, and from it one step later.")
        .within(1, 100);
    o.add("algorithm.target_gap", &target_gap_,
          "With this, a Lagrange multiplier scales the weight so as to hold `conservative_gap` here.")
        .within(-1e6, 1e6);
    o.add("algorithm.cloning_updates", &cloning_updates_,
          "For this many updates the policy imitates the data.")
        .at_least(0);
    offline_.declare(o);
  }

  DataPlan plan(const Config& /*config*/) const override { return offline_plan(options_.replay, offline_); }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = options_.model(config, agent);
    if (agent.action.continuous_size() == 0 && actions_ != usual_actions) {
      config.refuse("algorithm.conservative_actions",
                    "\"algorithm.conservative_actions\" has no effect on {}; remove it",
                    agent.action.describe());
    }
    if (target_gap_) model.add_tensor("log_multiplier", {1}, {});
    return model;
  }

  Value act(Graph& g, bool explore) const override {
    if (!explore) return greedy_action(g);
    if (!is_discrete(g)) return policy_at(g, g.observation(), At::current).sample(g).action;
    return Categorical(policy_outputs(g, g.observation(), At::current), g.mask()).sample(g).action;
  }

  void explain(Graph& g) const override { explain_twin_critics(g); }

  Training training() const override { return options_.training(); }

  void loss(Graph& g) const override {
    // The target has no entropy in it.
    options_.train_twin_critics(g, next_policy_value(g).q_value);

    PolicyValue now = policy_value(g);
    if (cloning_updates_ > 0) {
      const Value cloning =
          g.scheduled([this](const Clock& clock) { return clock.updates < cloning_updates_ ? 1 : 0; });
      now.q_value = where(cloning, recorded_log_prob(g), now.q_value);
    }
    options_.train_policy(g, now);

    const Value gap = conservative_gap(g);
    const Value weight = target_gap_ ? weight_ * tuned_multiplier(g, gap) : g.constant(weight_);
    g.minimise(2 * weight * gap);
    g.report("conservative_gap", gap);
    g.report("conservative_weight", weight);
  }

 private:
  static Value recorded_log_prob(Graph& g) {
    if (!is_discrete(g)) return policy_at(g, g.observation(), At::current).log_prob(g.action());
    return Categorical(policy_outputs(g, g.observation(), At::current), g.mask()).log_prob(g.action());
  }

  /// The first term of equation 4, as the mean of both critics'.
  Value conservative_gap(Graph& g) const {
    if (is_discrete(g)) {
      const auto gap = [&](const char* critic) {
        return -Categorical(g.network(critic, {g.critic_features(g.observation())}), g.mask())
                    .log_prob(g.action());
      };
      return 0.5 * mean(gap("q1") + gap("q2"));
    }
    // The log of the integral of exp(Q) over actions is estimated by importance sampling, as in appendix F.
    const SquashedGaussian policy = policy_at(g, g.observation(), At::current);
    const SquashedGaussian next_policy = policy_at(g, g.next_observation(), At::frozen);
    const size_t size = policy.size();
    std::array<std::vector<Value>, 2> terms;
    for (size_t i = 0; i < actions_; ++i) {
      const Distribution::Sample uniform{2 * g.uniform(size) - 1,
                                         g.constant(-std::numbers::ln2 * static_cast<double>(size))};
      for (const auto& [action, log_prob] : {uniform, policy.sample(g), next_policy.sample(g)}) {
        const std::array<Value, 2> q = twin_q(g, g.observation(), stop_gradient(action), At::current);
        for (size_t k = 0; k < 2; ++k) terms[k].push_back(q[k] - stop_gradient(log_prob));
      }
    }
    const std::array<Value, 2> recorded = twin_q(g, g.observation(), g.action(), At::current);
    const auto gap = [&](size_t k) {
      return log_sum_exp(concatenate(terms[k])) - std::log(terms[k].size()) - recorded[k];
    };
    return 0.5 * mean(gap(0) + gap(1));
  }

  /// Equation 30, by dual gradient descent on the multiplier's log. The weight follows that no further than
  /// 10, and a spring pulls it back from beyond.
  Value tuned_multiplier(Graph& g, const Value& gap) const {
    const Value log_multiplier = g.parameter("log_multiplier");
    const Value held = stop_gradient(min(log_multiplier, 10));
    g.minimise(0.5 * square(log_multiplier - held) - log_multiplier * (stop_gradient(gap) - *target_gap_));
    return exp(held);
  }

  static constexpr size_t usual_actions = 4;

  double weight_ = 0.5;
  size_t actions_ = usual_actions;
  std::optional<double> target_gap_;
  int64_t cloning_updates_ = 0;
  SoftPolicyOptions options_;
  OfflinePlan offline_;
};

const bool registered = register_built_in<Cql>(
    "cql", "Conservative Q-learning from a data set, for a continuous or a Discrete action.");

}  // namespace
}  // namespace troupe
