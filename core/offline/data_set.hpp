#pragma once

// A data set is a safetensors file with a row for each step, in the order in which they were played.
// docs/offline.md describes its columns.

#include "core/offline/table_reader.hpp"

namespace troupe {

constexpr int data_set_format = 1;

namespace column {
constexpr const char* terminated = "terminated";
constexpr const char* truncated = "truncated";
}  // namespace column

struct DataSet {
  Batch trajectory;  ///< With actions as the model sees them.
  size_t steps = 0;
  size_t episodes = 0;
  std::vector<size_t> dropped;  ///< The rows whose outcome the file does not hold.
  double mean_return = 0;
  double lowest_return = infinity;
  double highest_return = -infinity;
  std::vector<float> lowest_action, highest_action;  ///< For each of its numbers, as the file has them.
  size_t clipped_actions = 0;
  size_t unit_actions = 0;       ///< Those whose continuous numbers all lie within -1 and 1 in the file.
  size_t cut_at_time_limit = 0;  ///< Episodes.
};

enum class BadActions : uint8_t { refused, clipped };

struct Reading {
  BadActions bad_actions = BadActions::refused;
  /// Whether continuous actions have their bounds at -1 and 1. They are then clipped, as RLlib does.
  bool normalized_actions = false;
  /// Ends the episodes of another library's table that marks no truncation and has no next observations.
  int64_t time_limit = 0;
  /// Without, a step is kept though the file does not hold what it led to.
  bool needs_outcomes = true;
  /// Continuous actions are clipped at this many times their scale.
  float most_scales = INFINITY;
};

/// Throws `Error`, naming the column and row, if the table does not suit the agent.
DataSet to_data_set(const StepTable& table, const AgentSpec& agent, const Reading& reading = {});

/// The reverse: a trajectory as a table, with actions in the environment's units.
Batch to_table(const Batch& trajectory, const AgentSpec& agent);

/// Replaces the file only once it is whole.
void write_data_set(const fs::path& path, const Batch& table, const std::string& env_id);

}  // namespace troupe
