#include "algorithms/common/graph_algorithm.hpp"

#include "algorithms/common/graph_learner.hpp"
#include "algorithms/common/graph_policy.hpp"
#include "core/graph/torch_module.hpp"

namespace troupe {

void GraphAlgorithm::check_device(const std::string& device) const {
  if (device != "cpu") graph::torch_module().check_device(device);
}

std::unique_ptr<Policy> GraphAlgorithm::make_policy(const PolicyContext& context) const {
  return make_graph_policy(
      context, {.act = [this, context](Graph& g) { return act(g, context); },
                .explain = [this](Graph& g) { explain(g); },
                .log = [this, context](const Clock& clock,
                                       Metrics& metrics) { log_acting(context, clock, metrics); }});
}

std::unique_ptr<Learner> GraphAlgorithm::make_learner(const LearnerContext& context) const {
  return make_graph_learner(context, *this);
}

Value importance_weight(Graph& g, const ReplayPlan& replay) {
  return replay.prioritized() ? g.column(column::weight) : g.constant(1);
}

}  // namespace troupe
