// Asynchronous advantage actor-critic (Mnih et al. 2016): each worker computes the gradient of A2C's loss on
// its own fragment, and the learner applies them as they come.

#include <cmath>

#include "algorithms/built_in.hpp"
#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {
namespace {

class A3c final : public GraphAlgorithm {
 public:
  void set_defaults(Config& config) const override { StreamOptions::set_defaults(config); }

  void declare(Options& o) override {
    options_.declare(o);
    stream_.declare(o);
  }

  void suit(Defaults& d) const override {
    options_.set_defaults(d);
    d.set("algorithm.normalize_rewards", true);
    // Each worker makes every gradient two updates older, and full steps along stale ones overshoot.
    if (const auto workers = static_cast<double>(d.task.workers); d.since(3) && workers > 2)
      d.let_rate_fall(first_learning_rate(d.task) * std::sqrt(2 / workers));
  }

  void settle(const Config& config) override { stream_.settle(config, training()); }

  DataPlan plan(const Config& config) const override {
    DataPlan plan = stream_.plan(config, options_.fragment_steps);
    plan.worker_gradients = true;
    return plan;
  }

  /// Workers need the critic too.
  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    ModelSpec model = options_.networks.model(config, agent);
    model.end_acting_part();
    return model;
  }
  bool has_central_critic() const override { return options_.networks.central_critic; }

  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }
  void explain(Graph& g) const override { explain_value(g); }

  Training training() const override { return options_.training(); }

  void prepare(Graph& g) const override {
    const Value value = state_value(g);
    options_.define_targets(g, value, gae(g, value, options_.gamma, options_.lambda));
  }

  void loss(Graph& g) const override { advantage_actor_critic_loss(g, options_); }

 private:
  PolicyGradientOptions options_{.normalize_rewards = false};
  StreamOptions stream_{0};
};

const bool registered =
    register_built_in<A3c>("a3c", "Advantage actor-critic whose workers compute the gradients.");

}  // namespace
}  // namespace troupe
