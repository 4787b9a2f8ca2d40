#pragma once

#include "core/mirror/lease.hpp"
#include "core/support/backoff.hpp"
#include "core/support/folder.hpp"

namespace troupe {

/// Asks for a copy of the run's folder as it is.
struct CopyRun {
  double seconds = 0;    ///< Of training, that its newest checkpoint has.
  bool is_last = false;  ///< The lease is then given up.
  auto fields() { return std::tie(seconds, is_last); }
};

/// A copy has been made, or has failed.
struct Mirrored {
  CopyRun copy;
  std::string error;
  bool is_hopeless = false;  ///< Otherwise it is tried again.
  auto fields() { return std::tie(copy, error, is_hopeless); }
};

/// Keeps a copy of a run in object storage, and never waits. A checkpoint's manifest goes last, under a
/// number that no whole checkpoint there has, and only then are older ones removed.
class Mirror {
 public:
  Mirror(std::shared_ptr<const Folder> run, const MirrorSettings& settings);
  Mirror(const Mirror&) = delete;

  /// A copy that is under way is finished first. Checkpoints that it has no time for are left out.
  void want(const CopyRun& copy) { wanted_ = copy, is_behind_ = true; }
  /// Call it now and then, and often while it is `busy`.
  std::optional<Mirrored> advance();
  bool busy() const { return copying_.busy() || renewing_.busy(); }

 private:
  using Next = std::function<void()>;

  void begin_what_is_due();
  void copy_records(const Next& next);
  void copy_newest(const std::string& shelf, size_t keep, const Next& next);
  void commit(const std::string& shelf, uint64_t own_number, size_t keep, const Next& next);
  void remove(std::vector<std::string> files, const Next& next);
  void conclude();
  fs::path stage() const { return run_->path() / mirror_folder_name / "stage"; }

  std::shared_ptr<const Folder> run_;
  MirrorSettings settings_;
  std::unique_ptr<Remote> remote_;
  Lease lease_;
  Errand copying_, renewing_;
  std::optional<Inventory> inventory_;
  std::map<std::string, std::string> manifests_;  ///< By shelf, that of the newest one there.
  CopyRun wanted_, begun_;
  std::optional<Mirrored> outcome_;
  bool is_behind_ = false;
  bool is_releasing_ = false;
  bool is_over_ = false;
  Stopwatch since_renewal_, since_failure_;
  Backoff backoff_;
  double delay_ = 0;
};

}  // namespace troupe
