#pragma once

// What IQL and MARWIL share.

#include "algorithms/common/actor_critic.hpp"

namespace troupe {

struct AdvantageWeighting {
  double beta = 1;
  double max_weight = 20;

  /// `units` are those of the advantage.
  void declare(Options& options, std::string_view units);
  /// Maximises the likelihood of the recorded actions, each weighted by exp(beta * advantage).
  void imitate(Graph& g, const Value& advantage) const;
};

/// Normalised observations, and layers that fit the spaces.
void suit_data_set(Defaults& defaults);

}  // namespace troupe
