#pragma once

#include "algorithms/common/policy_gradient.hpp"

namespace troupe {

/// The loss of PPO and APPO, which differ in their advantages and in how their data flows.
class ClippedPolicyGradient : public PolicyGradientAlgorithm {
 public:
  void loss(Graph& g) const final;

 protected:
  Schedule clip_{0.2};
};

}  // namespace troupe
