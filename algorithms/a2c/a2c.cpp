// Synchronous advantage actor-critic: one plain policy-gradient update for each round.

#include "algorithms/policy_gradient/algorithm.hpp"

namespace troupe {
namespace {

class A2c final : public PolicyGradientAlgorithm {
 public:
  A2c() {
    fragment_steps_ = 16;
    learning_.normalize_rewards = true;
    learning_.optimiser.learning_rate = Schedule(1e-3);
  }

  void declare(Options& options) override {
    PolicyGradientAlgorithm::declare(options);
    learning_.declare_reward_scaling(options);
  }

  DataPlan plan(const Config& config) const override { return round_plan(config); }
};

const bool registered = register_algorithm<A2c>("a2c", "Advantage actor-critic, in rounds.");

}  // namespace
}  // namespace troupe
