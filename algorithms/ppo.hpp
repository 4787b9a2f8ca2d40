#pragma once

#include "algorithms/parts/policy_gradient.hpp"

namespace troupe {

/// The loss of PPO and APPO, which differ in their advantages and in how their data flows.
class ClippedPolicyGradient : public PolicyGradientAlgorithm {
 public:
  void loss(Graph& g) const final;

 protected:
  /// For `prepare`, which must call it.
  void define_targets(Graph& g, const Value& value, const Estimate& estimate) const;

  virtual Value advantage_of(Graph& g) const { return g.column("advantage"); }

  Schedule clip_{0.2};

 private:
  Value value_error(Graph& g) const;
};

}  // namespace troupe
