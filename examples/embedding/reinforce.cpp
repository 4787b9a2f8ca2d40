// An algorithm in one file, `algorithm.name = "reinforce"`: the policy gradient with plain returns, less
// their mean. It gets every backend, several learners, clusters, checkpoints and export for nothing.

#include <troupe/algorithm.hpp>

namespace {

using namespace troupe;

class Reinforce final : public GraphAlgorithm {
 public:
  void declare(Options& options) override {
    options.add("algorithm.gamma", &gamma_, "The discount.").within(0, 1);
    declare_fragment_steps(options, plan_.fragment_steps);
    optimiser_.declare(options);
  }

  DataPlan plan(const Config& /*config*/) const override { return plan_; }

  ModelSpec model(const Config& config, const AgentSpec& agent) const override {
    return ActorCriticOptions{.has_value = false}.model(config, agent);
  }

  Value act(Graph& g, bool explore) const override { return sample_action(g, explore); }

  Training training() const override { return {.groups = {{.optimiser = optimiser_}}}; }

  void prepare(Graph& g) const override {
    // Every segment ends with a row that is not a step, where the return starts from 0.
    const Value returns = scan(where(g.is_step(), g.column(column::reward), 0), gamma_ * g.is_step());
    g.define("advantage", returns - batch_mean(returns, g.is_step()));
  }

  void loss(Graph& g) const override {
    const ProductDistribution policy = action_distribution(g);
    const Value policy_loss = -mean(policy.log_prob(g.action()) * g.column("advantage"));
    g.minimise(policy_loss);
    g.report("policy_loss", policy_loss);
    g.report("entropy", policy.entropy());
  }

 private:
  double gamma_ = 0.98;
  DataPlan plan_{.fragment_steps = 200};
  OptimiserOptions optimiser_{.learning_rate = Schedule(3e-3)};
};

const bool registered = register_algorithm<Reinforce>("reinforce", "The plain policy gradient.");

}  // namespace
