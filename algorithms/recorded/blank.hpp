#pragma once

#include "core/learner/graph_algorithm.hpp"

namespace troupe::recorded {

/// The base of `troupe.Algorithm`: the usual options and an actor-critic model, with no loss. It learns from
/// `trajectories`, `replay` or `data`. Null for any other word.
std::unique_ptr<GraphAlgorithm> blank_algorithm(std::string_view learns_from);

/// The base's model. Only a blank one's can be without its critic.
ModelSpec base_model(const GraphAlgorithm& base, const Config& config, const AgentSpec& agent,
                     bool omits_critic);
bool is_blank(const GraphAlgorithm& base);

}  // namespace troupe::recorded
