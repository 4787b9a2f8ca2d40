// Asynchronous advantage actor-critic (Mnih et al. 2016): each worker computes the gradient of its
// own fragment, and the learner applies them as they come.

#include "algorithms/policy_gradient/algorithm.hpp"

namespace troupe {
namespace {

class A3c final : public PolicyGradientAlgorithm {
 public:
  A3c() {
    fragment_steps_ = 16;
    learning_.optimiser.learning_rate = Schedule(1e-3);
  }

  void set_defaults(Config& config) const override {
    config.workers.count = 2;
    config.workers.envs = 8;
    config.workers.sample_async = true;
  }

  void declare(Options& options) override {
    PolicyGradientAlgorithm::declare(options);
    declare_policy_lag(options);
  }

  DataPlan plan(const Config& config) const override {
    DataPlan plan = stream_plan(config);
    plan.worker_gradients = true;
    return plan;
  }

  /// Workers need the critic too.
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = PolicyGradientAlgorithm::model(config, agent);
    model.end_acting_part();
    return model;
  }
};

const bool registered =
    register_algorithm<A3c>("a3c", "Advantage actor-critic whose workers compute the gradients.");

}  // namespace
}  // namespace troupe
