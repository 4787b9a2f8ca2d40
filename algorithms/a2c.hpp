#pragma once

#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {

/// The rule of A2C and A3C, which differ in how their data flows.
class AdvantageActorCritic : public PolicyGradientAlgorithm {
 public:
  void prepare(Graph& g) const override;
  void loss(Graph& g) const final;
};

}  // namespace troupe
