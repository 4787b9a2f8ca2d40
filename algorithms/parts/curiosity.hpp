#pragma once

#include "core/learner/graph_algorithm.hpp"

namespace troupe {

/// Random network distillation (Burda et al. 2019). A predictor learns a fixed random network's outputs, and
/// its error on the observation that a step led to is a second reward, with a critic of its own.
class Curiosity {
 public:
  void declare(Options& options);
  void suit(Defaults& defaults) const;
  void settle(const Config& config) { sorts_networks_ = config.version > 2; }
  bool active() const { return kind_ != "none"; }

  void add_networks(ModelSpec& model, const Config& config, const AgentSpec& agent,
                    const CriticOptions& critic) const;
  void add_to(Training& training) const;

  void prepare(Graph& g, double lambda) const;

  /// Minimises the predictor's and the critic's errors, and returns what to add to each step's advantage.
  Value learn(Graph& g, double value_weight) const;

 private:
  std::string kind_ = "none";
  Schedule weight_{0.5};
  double gamma_ = 0.99;
  Schedule learning_rate_{1e-4};
  bool sorts_networks_ = true;  ///< Otherwise its critic and target are optimised as the policy is.
};

}  // namespace troupe
