#pragma once

#include "core/learner/graph_algorithm.hpp"

namespace troupe {

/// The model of DQN and its relatives, with any of a dueling head (Wang et al. 2016), a distribution over
/// atoms (Bellemare et al. 2017) and a noisy last layer (Fortunato et al. 2018).
///
/// `with_noise` draws anew at each call, if the model has any noise.
struct QNetwork {
  bool dueling = true;
  bool noisy = false;
  Recurrence recurrence = {};
  size_t atoms = 1;
  double value_min = -1000;
  double value_max = 1000;
  std::string atom_spacing = "log";

  void declare(Options& options);
  ModelSpec model(const Config& config, const AgentSpec& agent) const;

  bool is_distributional() const { return atoms > 1; }
  /// The atoms' values, rising.
  std::vector<float> support() const;

  /// Ranks the actions as Q does, and needs only what workers are sent.
  Value ranking(Graph& g, const Value& observation, At at, bool with_noise = false) const;
  Value q_values(Graph& g, const Value& observation, At at, bool with_noise = false) const;
  /// Those of one action's distribution.
  Value logits_of(Graph& g, const Value& observation, const Value& action, At at,
                  bool with_noise = false) const;

 private:
  Value head(Graph& g, const std::string& name, const Value& observation, At at, bool with_noise) const;
  std::vector<Value> logits(Graph& g, const Value& observation, At at, bool with_noise) const;
};

}  // namespace troupe
