#pragma once

// An exported policy as safetensors. docs/export.md describes the format.

#include "core/algorithm/policy_spec.hpp"
#include "core/data/safetensors.hpp"
#include "core/support/files.hpp"

namespace troupe {

/// All that the greedy action of a policy depends on.
struct ExportedPolicy {
  /// A policy that format 2 can describe is written in that.
  static constexpr int newest_format = 3;

  AgentSpec agent;
  GreedyRule rule;
  /// An encoder for each of the observation's image leaves, any trunk, and then the rule's network.
  std::vector<NetworkSpec> networks;
  /// Their tensors by name, and the observation normaliser's moments under `filter/`.
  Batch tensors;
  /// Where it came from, and what a trainer needs to know of it. They do not bear on its actions.
  Metadata notes = {};

  /// `weights` is the policy's part of `Weights`. Throws `UsageError` if its algorithm has no greedy rule.
  static ExportedPolicy of(const PolicySpec& policy, const Batch& weights);

  /// Throws `Error` with the path and the cause.
  static ExportedPolicy read(const fs::path& path);
  void write(const fs::path& path) const;
};

}  // namespace troupe
