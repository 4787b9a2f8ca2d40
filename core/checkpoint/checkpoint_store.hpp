#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/checkpoint/checkpoint.hpp"

namespace troupe {

/// A run's `checkpoints` folder. Each checkpoint is written under a temporary name and then renamed
/// to the next number, so a numbered folder was whole at least once.
class CheckpointStore {
 public:
  struct Skipped {
    fs::path folder;
    std::string reason;
  };

  struct Search {
    std::optional<Checkpoint> checkpoint;
    fs::path folder;
    std::vector<Skipped> skipped;  ///< Newer ones that are not whole.
  };

  explicit CheckpointStore(const fs::path& run_folder) : folder_(run_folder / "checkpoints") {}

  /// Older ones are removed only after the new one is safe, and stay if it cannot be written.
  fs::path save(Checkpoint checkpoint, size_t keep) const;

  Search newest_whole(Load load) const;

  /// Renames a skipped checkpoint, so that it is neither deleted nor counted among those kept.
  static void set_aside(const fs::path& folder);

 private:
  /// The newest first.
  std::vector<fs::path> numbered() const;

  fs::path folder_;
};

/// The folder in a run that has its best policy. Earlier ones are `best-1`, `best-2` and so on.
constexpr const char* best_folder_name = "best";
/// Whether it is one of those.
bool is_best_folder(const fs::path& path);

/// The run that a checkpoint or a best policy is in, in full; or else the folder itself.
fs::path run_around(const fs::path& place);

}  // namespace troupe
