#pragma once

#include <string>
#include <vector>

#include "core/checkpoint/tally.hpp"
#include "core/learner/update_path.hpp"
#include "core/reporting/report.hpp"
#include "core/support/files.hpp"

namespace troupe {

constexpr const char* manifest_name = "manifest.json";
constexpr size_t manifest_limit = 1'000'000;

/// One consistent cut of a run.
struct Checkpoint {
  /// The newest. Only a checkpoint with a large replay table needs it, and the others are of format 1.
  static constexpr int format = 2;

  std::string config;  ///< Resolved, as TOML.
  Tally tally;
  LearnerState learner;
  std::vector<Batch> replay;  ///< One for each shard.
  std::string spaces;         ///< The environment's, as JSON. It may be empty.
  /// The files of `model.torch`. They hold code, so a checkpoint never leaves its node.
  Batch encoders = {};

  auto fields() { return std::tie(config, tally, learner, replay, spaces, encoders); }
};

/// How much of a checkpoint is kept in memory. All of it is checked, except that `settings` reads no tensors.
enum class Load : uint8_t { everything, weights, settings };

/// Writes into an existing, empty folder, with the manifest last, and syncs it all to the disk. It lets go of
/// the replay tables as it goes, so that a shard need not copy what it is about to overwrite.
void write_checkpoint(const fs::path& folder, Checkpoint checkpoint);

/// Throws `Error`, saying what is wrong, unless every file matches the manifest; and `UsageError` if
/// it is of a newer format.
Checkpoint read_checkpoint(const fs::path& folder, Load load);

bool is_checkpoint(const fs::path& folder);

/// Of every policy's parameters and observation filter.
std::string weights_hash(const Batch& weights);

}  // namespace troupe
