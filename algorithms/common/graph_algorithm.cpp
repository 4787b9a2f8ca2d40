#include "algorithms/common/graph_algorithm.hpp"

#include "algorithms/common/graph_learner.hpp"
#include "algorithms/common/graph_policy.hpp"

namespace troupe {

std::unique_ptr<Policy> GraphAlgorithm::make_policy(const PolicyContext& context) const {
  return make_graph_policy(context, {.act = std::bind_front(&GraphAlgorithm::act, this),
                                     .explain = std::bind_front(&GraphAlgorithm::explain, this),
                                     .log = std::bind_front(&GraphAlgorithm::log_acting, this)});
}

std::unique_ptr<Learner> GraphAlgorithm::make_learner(const LearnerContext& context) const {
  return make_graph_learner(context, *this);
}

Value importance_weight(Graph& g, const ReplayPlan& replay) {
  return replay.prioritized() ? g.column(column::weight) : g.constant(1);
}

}  // namespace troupe
