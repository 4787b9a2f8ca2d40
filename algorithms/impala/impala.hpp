#pragma once

#include "algorithms/policy_gradient/algorithm.hpp"

namespace troupe {

/// IMPALA (Espeholt et al. 2018): workers never wait for the learner's weights, and V-trace corrects
/// for the lag.
class Impala : public PolicyGradientAlgorithm {
 public:
  Impala();
  void set_defaults(Config& config) const override;
  void declare(Options& options) override;
  DataPlan plan(const Config& config) const override { return stream_plan(config); }
};

}  // namespace troupe
