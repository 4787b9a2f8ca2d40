#pragma once

#include <optional>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/reporting/event_file.hpp"
#include "core/reporting/restart_log.hpp"
#include "core/support/folder.hpp"
#include "core/support/log.hpp"

namespace troupe {

enum class Start : uint8_t { fresh, resume };

/// The folder of a run that is being trained, locked against every other process until this is gone. It
/// follows the folder through a rename.
class RunFolder {
  std::shared_ptr<const Folder> folder_;  ///< First, since `restarts` is in it.

 public:
  /// Throws `UsageError`, leaving the folder's contents as they were, if it is in use, if it holds a
  /// run and the start is fresh, or if its checkpoint does not suit `spec`.
  RunFolder(const fs::path& path, const RunSpec& spec, Start start, const Log& log);
  ~RunFolder();

  static bool holds_run(const fs::path& path);
  /// Throws `UsageError` if the folder holds a run, or files that one would replace.
  static void require_unused(const fs::path& path);

  fs::path path() const { return folder_->path(); }
  const std::shared_ptr<const Folder>& folder() const { return folder_; }

  /// The checkpoint to go on from, if there is one. It is handed over, so only the first call has it.
  std::optional<Checkpoint> take_checkpoint() { return std::exchange(checkpoint_, std::nullopt); }

  /// The best policy that a resumed run had saved, if its score still counts.
  const std::optional<Checkpoint>& best() const { return best_; }

  /// One that the disk will not take waits in memory.
  void write(const Report& report);
  /// Writes the reports that wait. Returns why it could not, or nothing.
  std::string catch_up();
  void write(const Result& result) const;

  RestartLog restarts;

 private:
  void find_checkpoint(const RunSpec& spec, const Log& log);
  void find_best(const RunSpec& spec, const Log& log);

  fs::path marker_;  ///< A file that only a cluster's coordinator that dies leaves behind.
  std::optional<File> lock_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<Checkpoint> best_;
  std::optional<Journal> metrics_;
  std::optional<EventFile> events_;
};

}  // namespace troupe
