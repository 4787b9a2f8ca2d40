#pragma once

#include <optional>
#include <string>

#include "core/checkpoint/checkpoint.hpp"

namespace troupe {

/// Which of a run's policies has been the best: by evaluation if there is any, and otherwise by training
/// return.
///
/// A window of training episodes is played by many policies. The one that is given its score is a candidate
/// from the middle of it, so it was good both before and after it was set aside.
class BestPolicy {
 public:
  static constexpr const char* folder_name = "best";

  /// `saved` is that of the checkpoint in the run's `best` folder. `tally` must outlive this.
  BestPolicy(const RunSpec& spec, Tally& tally, const std::optional<Tally>& saved);

  /// Whole models, and the mean return of their evaluation.
  void on_evaluated(const Weights& weights, double score);

  bool wants_candidate() const { return !spec_.config().evaluation.enabled && !candidate_; }
  void on_candidate(const Weights& weights);
  /// After the tally's window has changed.
  void on_episodes(double window_return);
  /// The run's last policy, which has no later episodes to wait for.
  void on_last(const LearnerState& last, double window_return);

  /// The best so far, if it has not been handed out yet. It has no optimiser and no replay.
  std::optional<Checkpoint> take_unsaved();

  /// The key of a `[stop]` rule about evaluations that is met, or nothing.
  std::string_view stop_reason() const;
  /// Adds `best_return` and `best_env_steps`, if there is a best.
  void report(Report& report) const;
  /// What to tell the user if the last policy is much worse; or nothing.
  std::string regret(const fs::path& run_folder) const;

 private:
  const char* measure() const;
  /// Whether it is the best so far.
  bool note(double score);
  void keep(Batch weights, const Clock& clock);

  const RunSpec& spec_;
  Tally& tally_;
  std::optional<double> best_;
  int64_t best_env_steps_ = 0;
  double last_ = NAN;
  double worst_ = infinity;
  int64_t without_improvement_ = 0;
  std::optional<Weights> candidate_;
  int64_t candidate_due_ = 0;  ///< In episodes.
  std::optional<Checkpoint> unsaved_;
};

}  // namespace troupe
