#pragma once

#include "actors/protocols/coordination.hpp"
#include "core/reporting/status.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// The coordinator's side of `checkpoint.mirror`. An actor of its own does the copying.
class MirrorKeeper {
 public:
  /// It begins with a copy of what the folder has, which is `seconds` of training.
  MirrorKeeper(CoordinatorActor::pointer self, const std::shared_ptr<const Folder>& run_folder,
               const MirrorSettings& settings, double seconds, Log log);
  MirrorKeeper(const MirrorKeeper&) = delete;
  /// A copy that is under way is given up.
  ~MirrorKeeper();

  void copy(const CopyRun& order);
  void on_mirrored(const Mirrored& outcome);

  CheckpointStatus status(double seconds) const;
  /// After the last copy has been asked for: nothing while it is worth waiting for, and then its error, if
  /// any. A `hurried` run sits out only a short outage.
  std::optional<std::string> last_word(bool hurried) const;

 private:
  CoordinatorActor::pointer self_;
  MirrorSettings settings_;
  Log log_;
  MirrorActor actor_;
  double safe_until_;
  CheckpointStatus status_;
  bool is_hopeless_ = false;
  bool is_complete_ = false;
  std::optional<Stopwatch> last_failing_;
};

}  // namespace troupe
