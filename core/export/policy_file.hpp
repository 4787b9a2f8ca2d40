#pragma once

// An exported policy as safetensors. docs/export.md describes the format.

#include "core/algorithm/policy_spec.hpp"
#include "core/support/files.hpp"

namespace troupe {

/// All that the greedy action of a policy depends on.
struct ExportedPolicy {
  static constexpr int format = 1;

  AgentSpec agent;
  TrunkSpec trunk;
  GreedyRule rule;
  Activation activation = Activation::tanh;
  /// The acting part of the model by its names, and the observation filter's moments under `filter/`.
  Batch tensors;

  /// `weights` is the policy's part of `Weights`. Throws `UsageError` if its algorithm has no greedy rule.
  static ExportedPolicy of(const PolicySpec& policy, const Batch& weights);
  /// Throws `Error` with the path and the cause.
  static ExportedPolicy read(const fs::path& path);
  void write(const fs::path& path) const;

  /// How many layers an MLP has; 0 if there is none of that name.
  size_t layers(std::string_view mlp) const;
};

}  // namespace troupe
