#include "algorithms/parts/offline_learning.hpp"

namespace troupe {

void AdvantageWeighting::declare(Options& o, std::string_view units) {
  o.add(
       "algorithm.beta", &beta,
       fmt::format("A recorded action weighs exp(beta * advantage), with the advantage in {}. 0 is behaviour "
                   "cloning.",
                   units))
      .within(0, 1e6);
  o.add("algorithm.max_weight", &max_weight, "The largest weight of a recorded action.").within(1, 1e6);
}

void AdvantageWeighting::imitate(Graph& g, const Value& advantage) const {
  const Value weight = min(exp(beta * stop_gradient(advantage)), max_weight);
  const ProductDistribution policy = action_distribution(g);
  const Value policy_loss = -mean(weight * policy.log_prob(g.action()));
  g.minimise(policy_loss);
  g.report("policy_loss", policy_loss);
  g.report("entropy", policy.entropy());
  g.report("action_weight", weight);
}

void set_offline_defaults(Defaults& d) {
  d.normalize_observations();
  if (d.task.image_side > 0) return set_image_defaults(d);
  if (!d.task.is_small()) d.set("model.hidden", "[256, 256]");
}

}  // namespace troupe
