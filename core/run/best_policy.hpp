#pragma once

#include <deque>
#include <optional>
#include <string>

#include "core/checkpoint/checkpoint.hpp"

namespace troupe {

/// Which weights of each of a run's policies have been the best, by that policy's own return: in evaluation
/// if there is any, and otherwise in training.
///
/// A window of training episodes is played by many versions. The one that is given its score is a candidate
/// from the middle of it, so it was good both before and after it was set aside.
class BestPolicy {
 public:
  /// `saved` is the checkpoint in the run's `best` folder. `tally` must outlive this.
  BestPolicy(const RunSpec& spec, Tally& tally, const std::optional<Checkpoint>& saved);

  /// Whether a saved best, with that config, was scored as this run would score it.
  static bool is_comparable(const RunSpec& spec, const Config& config, const Tally& saved);

  /// Whole models, and what their evaluation gave.
  void on_evaluated(const Weights& weights, const Metrics& evaluation);

  bool wants_candidate() const;
  void on_candidate(const Weights& weights);
  void on_episodes(const Receipt& receipt);
  /// The run's last policy, which has no later episodes to wait for.
  void on_last(const LearnerState& last);

  /// The best so far, if it has not been handed out yet. It has no optimiser and no replay.
  std::optional<Checkpoint> take_unsaved();
  void on_not_saved() { unsaved_ = true; }

  /// The key of a `[stop]` rule about evaluations that is met, or nothing.
  std::string_view stop_reason() const;
  /// Adds `best_return` and `best_env_steps`, if there is a best; and with several policies, each one's.
  void report(Report& report) const;
  /// What to tell the user if a last policy is much worse; or nothing.
  std::string regret(const fs::path& run_folder) const;

 private:
  struct Range {
    double low = infinity, high = -infinity;

    void add(double score) { low = std::min(low, score), high = std::max(high, score); }
  };

  /// Of one policy that is trained.
  struct Record {
    size_t policy = 0;
    std::optional<double> best = {};
    Clock clock = {};
    Batch weights = {};
    double last = NAN;
    Range seen = {};

    std::deque<std::pair<double, double>> window = {};  ///< Mean returns, each with its number of episodes.
    double in_window = 0;
    std::optional<Weights> candidate = {};
    double until_due = 0;  ///< In episodes.

    void add(double mean, double episodes, double most);
    double window_return() const;
  };

  struct Score {
    Record& record;
    double value;
    Batch weights;  ///< Of every policy, packed.
    Clock clock;
  };

  /// Returns whether any was the best so far.
  bool note(std::vector<Score> scores);
  bool newest_is_best() const;
  std::string metric(const Record& record, const char* name) const;

  const RunSpec& spec_;
  Tally& tally_;
  const char* measure_;
  std::vector<Record> records_;
  Batch newest_;  ///< Stands for the policies that have no score.
  Range sums_;    ///< Of scores that came together.
  std::optional<double> best_evaluation_;
  int64_t without_improvement_ = 0;
  bool unsaved_ = false;
};

/// Whether the two configs' episodes are of one task, so that their returns can be compared.
bool have_same_task(const Config& one, const Config& other);

}  // namespace troupe
