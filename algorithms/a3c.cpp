// Asynchronous advantage actor-critic (Mnih et al. 2016): each worker computes the gradient of A2C's loss on
// its own fragment, and the learner applies them as they come.

#include <cmath>

#include "algorithms/a2c.hpp"
#include "algorithms/built_in.hpp"

namespace troupe {
namespace {

class A3c final : public AdvantageActorCritic {
 public:
  void set_defaults(Config& config) const override { set_stream_defaults(config); }

  void declare(Options& options) override {
    AdvantageActorCritic::declare(options);
    declare_reward_scaling(options);
    declare_policy_lag(options);
  }

  void suit(Defaults& defaults) const override {
    AdvantageActorCritic::suit(defaults);
    defaults.set("algorithm.normalize_rewards", true);
    // Each worker makes every gradient two updates older, and full steps along stale ones overshoot.
    if (const auto workers = static_cast<double>(defaults.task.workers); defaults.since(3) && workers > 2)
      defaults.let_rate_fall(first_rate(defaults.task) * std::sqrt(2 / workers));
  }

  DataPlan plan(const Config& config) const override {
    DataPlan plan = stream_plan(config);
    plan.worker_gradients = true;
    return plan;
  }

  /// Workers need the critic too.
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = AdvantageActorCritic::model(config, agent);
    model.end_acting_part();
    return model;
  }
};

const bool registered =
    register_built_in<A3c>("a3c", "Advantage actor-critic whose workers compute the gradients.");

}  // namespace
}  // namespace troupe
