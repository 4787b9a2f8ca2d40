// Advantage actor-critic (Mnih et al. 2016), with one update for each round.

#include "algorithms/a2c.hpp"

#include "algorithms/built_in.hpp"

namespace troupe {

void AdvantageActorCritic::prepare(Graph& g) const {
  const Value value = state_value(g);
  const auto [advantage, target] = gae(g, value, gamma_, lambda_);
  g.define("advantage", normalised(g, advantage));
  g.define("return", target);
  g.report("explained_variance", explained_variance(g, value, target));
}

/// The plain policy gradient, with the entropy bonus of section 4.
void AdvantageActorCritic::loss(Graph& g) const {
  const ProductDistribution policy = action_distribution(g);
  const Value policy_loss = -mean(policy.log_prob(g.action()) * g.column("advantage"));
  const Value value_loss = mean(square(state_value(g) - g.column("return")));
  const Value entropy = mean(policy.entropy());
  g.minimise(policy_loss + value_weight_ * value_loss - g.scheduled(entropy_weight_) * entropy);
  report(g, {policy_loss, entropy, value_loss}, log_ratio(g, policy));
}

namespace {

class A2c final : public AdvantageActorCritic {
 public:
  A2c() { normalize_rewards_ = true; }

  void declare(Options& options) override {
    AdvantageActorCritic::declare(options);
    declare_reward_scaling(options);
  }

  void suit(Defaults& d) const override {
    AdvantageActorCritic::suit(d);
    d.divide_round({.envs = 16, .fragment_steps = 16, .shortest = 4});
  }

  DataPlan plan(const Config& config) const override { return round_plan(config); }
};

const bool registered = register_built_in<A2c>("a2c", "Advantage actor-critic, in rounds.");

}  // namespace
}  // namespace troupe
