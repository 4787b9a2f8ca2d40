#include "algorithms/released/released.hpp"

#include "algorithms/common/graph_policy.hpp"

namespace troupe {

LossLayout::LossLayout(const ModelSpec& model, std::vector<std::string> own, size_t errors, bool has_targets)
    : own_metrics(own.size()), metrics(std::move(own)), errors(errors), has_targets(has_targets) {
  metrics.emplace_back("model/output_magnitude");
  for (const std::string& name : model.trunk().metrics) metrics.push_back("model/" + name);
}

GradientLearner::GradientLearner(const LearnerContext& context, std::unique_ptr<Loss> loss,
                                 OptimiserOptions optimiser, std::optional<TargetOptions> targets)
    : OptimisingLearner(context,
                        std::array{ParameterGroup{.optimiser = std::move(optimiser), .targets = targets}}),
      loss_(std::move(loss)) {
  optimise(loss_->parameters(), loss_->layout().metrics);
}

ActorCritic::ActorCritic(const PolicySpec& spec)
    : action(spec.agent.action),
      policy(spec.model.mlp("policy")),
      critic(spec.model.find_mlp("critic")),
      log_std(action.kind() == Space::Kind::box ? &spec.model.tensor("log_std") : nullptr),
      distribution_outputs(troupe::distribution_outputs(action)) {}

std::unique_ptr<Policy> make_actor_critic_policy(const PolicyContext& context) {
  return make_graph_policy(
      context,
      {.act = sample_action, .explain = explain_value, .log = [](WorkerRank, const Clock&, Metrics&) {}});
}

}  // namespace troupe
