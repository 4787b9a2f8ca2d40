#pragma once

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "deploy/cli/commands.hpp"

namespace troupe::cli {

/// The config's newest `runs/CONFIG-DATE-TIME`; empty if there is none.
fs::path latest_folder(const fs::path& config);

/// `--out`, or else that. A resume passes over those in which nothing has begun.
fs::path existing_folder(const Arguments& arguments);

/// The folder that a command trains in: `--out`, or else a new default one, or for a resume the latest.
/// A default folder is given up again if the run is refused before anything is written there.
class ChosenFolder {
 public:
  explicit ChosenFolder(const Arguments& arguments);
  ChosenFolder(const ChosenFolder&) = delete;
  ~ChosenFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  bool by_default_;
};

/// For a command that writes one file: throws `UsageError` if it is there and `--force` was not given.
inline void require_replaceable(const fs::path& file, const Arguments& arguments) {
  if (fs::exists(file) && !arguments.force)
    fail<UsageError>("{} exists; add --force to replace it", file.string());
}

/// What `troupe cluster` keeps in a run folder.
inline fs::path nodes_folder(const fs::path& run) {
  return run / "nodes";
}

inline fs::path nodes_config(const fs::path& run) {
  return nodes_folder(run) / "config.toml";
}

inline fs::path secret_file_in(const fs::path& run) {
  return run.empty() ? run : nodes_folder(run) / "secret";
}

}  // namespace troupe::cli
