#pragma once

#include "actors/protocols/coordination.hpp"
#include "core/run/best_policy.hpp"
#include "core/support/folder.hpp"
#include "core/support/log.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {

/// Writes a run's best policy as it changes, with a writer of its own so that checkpoints never wait for it.
class BestKeeper {
 public:
  /// `on_written` is called after each attempt.
  BestKeeper(CoordinatorActor::pointer self, const std::shared_ptr<const Folder>& run_folder, Log log,
             std::function<void()> on_written);
  BestKeeper(const BestKeeper&) = delete;
  ~BestKeeper();

  /// Does nothing while it is writing, nor within a second of the last write unless it is `urgent`. What it
  /// could not write it tries again, but an urgent attempt is not repeated at once.
  void save(BestPolicy& best, bool urgent);
  bool writing() const { return writing_; }

 private:
  CoordinatorActor::pointer self_;
  Log log_;
  std::function<void()> on_written_;
  WriterActor writer_;
  Stopwatch since_written_;
  bool writing_ = false;
  bool failing_ = false;
  bool failed_urgently_ = false;
};

}  // namespace troupe
