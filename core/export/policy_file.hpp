#pragma once

// An exported policy as safetensors. docs/export.md describes the format.

#include <troupe/env.hpp>

#include "core/data/safetensors.hpp"
#include "core/model/model_spec.hpp"
#include "core/support/files.hpp"

namespace troupe {

/// The records that a policy acts by, and all that they depend on.
struct ExportedPolicy {
  static constexpr int newest_format = 3;
  /// The names of the records that give an action, as the model sees it.
  static constexpr const char *greedy = "action", *sampled = "sample";

  AgentSpec agent;
  ModelSpec model;
  /// Each has the output `result`. One that gives an action then has any next state. They all take a mask if
  /// the action has choices.
  std::map<std::string, graph::Record, std::less<>> records;
  /// The model's tensors by name, and the observation normaliser's moments under `filter/`.
  Batch tensors;
  /// Where it came from, and what a trainer needs to know of it. They do not bear on its actions.
  Metadata notes = {};

  static bool gives_action(std::string_view record) { return record == greedy || record == sampled; }
  /// The agent as the records see it.
  AgentSpec masked_agent() const;
  /// Makes this the record's result.
  static void finish(Graph& g, graph::Record& record, const Value& result, bool is_action);

  /// The networks that the greedy action needs, as JSON, and their tensors.
  std::string acting_networks() const;
  std::vector<std::string> acting_tensors() const;

  /// Throws `Error` with the path and the cause.
  static ExportedPolicy read(const fs::path& path);
  void write(const fs::path& path) const;
};

/// Throws, saying that no file holds such a model's code.
[[noreturn]] void refuse_custom_model(const std::string& name);

}  // namespace troupe
