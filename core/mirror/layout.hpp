#pragma once

// What a mirror holds. It is laid out as a run's folder is, with a lease beside that.

#include <map>
#include <string>
#include <vector>

#include "core/support/files.hpp"

namespace troupe {

class Config;

struct MirrorSettings {
  /// Throws `UsageError` if the place can be none.
  explicit MirrorSettings(const Config& config);

  std::string place;  ///< Empty for a run without a mirror.
  size_t keep;
  double renewal_seconds;
  double patience_seconds;
};

/// In the run's folder: the mirror's own files.
constexpr const char* mirror_folder_name = ".mirror";
constexpr const char* best_shelf = "best/checkpoints";
constexpr const char* checkpoint_shelf = "checkpoints";

/// Whether a path within a run's folder is one of those that are copied beside its checkpoints.
bool is_record(const std::string& path);

/// The answer to `Verb::list`.
class Inventory {
 public:
  struct Copy {
    std::string folder;
    std::vector<std::string> files;  ///< Their names.
    /// The manifest is copied last, so only then can it be whole.
    bool has_manifest = false;
  };

  explicit Inventory(const std::string& listing);

  const std::vector<std::string>& records() const { return records_; }
  /// By number, the newest first.
  std::map<uint64_t, Copy, std::greater<>>& on(const std::string& shelf) { return shelves_[shelf]; }

 private:
  std::vector<std::string> records_;
  std::map<std::string, std::map<uint64_t, Copy, std::greater<>>> shelves_;
};

}  // namespace troupe
