#pragma once

// A data set is a safetensors file with a row for each step, in the order in which they were played.
// docs/offline.md describes its columns.

#include "core/learning/run_spec.hpp"
#include "core/run/log.hpp"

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
  size_t dropped = 0;  ///< Steps whose outcome the file does not hold.
  double mean_return = 0;
};

/// Throws `Error`, naming the column and row, if the table does not suit the agent.
DataSet to_data_set(const Batch& table, const AgentSpec& agent);

/// The reverse: a trajectory as a table, with actions in the environment's units.
Batch to_table(const Batch& trajectory, const AgentSpec& agent);

/// Replaces the file only once it is whole.
void write_data_set(const fs::path& path, const Batch& table, const std::string& env_id);

/// The files of an offline run as one trajectory. Logs what each holds. Throws `UsageError`.
Batch load_offline_data(const RunSpec& spec, const Log& log);

}  // namespace troupe
