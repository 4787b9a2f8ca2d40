// Proximal policy optimisation (Schulman et al. 2017).

#include "algorithms/policy_gradient/algorithm.hpp"

namespace troupe {
namespace {

class Ppo final : public PolicyGradientAlgorithm {
 public:
  Ppo() {
    learning_.clip = Schedule(0.2);
    learning_.epochs = 10;
    learning_.minibatch_size = 256;
    learning_.normalize_rewards = true;
    learning_.optimiser.learning_rate = Schedule(1e-3);
  }

  void declare(Options& options) override {
    PolicyGradientAlgorithm::declare(options);
    learning_.declare_reward_scaling(options);
    learning_.declare_clipping(options);
  }

  DataPlan plan(const Config& config) const override { return round_plan(config); }
};

const bool registered =
    register_algorithm<Ppo>("ppo", "Proximal policy optimisation, for any kind of action.");

}  // namespace
}  // namespace troupe
