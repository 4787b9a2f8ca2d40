#include "algorithms/parts/policy_distribution.hpp"

#include <map>

#include "algorithms/networks/actor_critic.hpp"
#include "algorithms/parts/soft_policy.hpp"

namespace troupe {
namespace {

bool has_tensor(const Graph& g, std::string_view name) {
  return std::ranges::count(g.model().tensors(), name, &TensorSpec::name) > 0;
}

bool is_soft(const Graph& g) {
  return has_tensor(g, "log_temperature") && !has_tensor(g, "log_std");
}

}  // namespace

ProductDistribution policy_distribution(Graph& g) {
  const bool is_continuous = g.agent().action.continuous_size() > 0;
  if (!g.model().find_network("policy") || (is_continuous && !is_soft(g) && !has_tensor(g, "log_std")))
    fail("the policy has no distribution of actions, which takes a network \"policy\" with its deviations");
  if (!is_soft(g) || !(is_continuous || is_discrete(g))) return action_distribution(g);
  ProductDistribution distribution;
  is_continuous ? distribution.add(policy_at(g, g.observation(), At::current))
                : distribution.add(Categorical(policy_outputs(g, g.observation(), At::current), g.mask()));
  return distribution;
}

void explain_distribution(Graph& g, const ProductDistribution& whole) {
  std::map<std::string, std::vector<Value>> columns;
  const auto add = [&](const std::string& prefix, const Gaussian& part) {
    columns[prefix + "mean"].push_back(part.mode());
    columns[prefix + "log_std"].push_back(part.log_std());
  };
  for (const auto& part : whole.parts()) {
    if (const auto* own = dynamic_cast<const Categorical*>(part.get()))
      columns["probabilities"].push_back(exp(own->log_probs()));
    if (const auto* own = dynamic_cast<const Gaussian*>(part.get())) add("", *own);
    if (const auto* own = dynamic_cast<const SquashedGaussian*>(part.get())) add("unsquashed_", own->inner());
  }
  for (const auto& [name, parts] : columns) g.define(name, concatenate(parts));
}

}  // namespace troupe
