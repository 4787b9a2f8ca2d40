#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "core/data/flow.hpp"
#include "core/run/credit_ledger.hpp"
#include "core/run/report.hpp"

namespace troupe {

/// The coordinator's counts, which a checkpoint keeps.
struct Tally {
  int64_t generation = 0;
  double seconds = 0;
  int64_t env_steps = 0;
  int64_t updates = 0;
  int64_t episodes = 0;
  int64_t worker_restarts = 0;
  std::vector<Episode> window;           ///< The latest episodes, oldest first.
  std::map<std::string, double> totals;  ///< Metrics that are summed over the whole run.
  std::map<std::string, double> latest;  ///< The last known value of each of the others.

  auto fields() {
    return std::tie(generation, seconds, env_steps, updates, episodes, worker_restarts, window, totals,
                    latest);
  }
};

/// Turns receipts and metrics into reports, and knows when a stop rule is met.
class Progress {
 public:
  Progress(const Config& config, Tally start);

  void add(const Receipt& receipt);
  void add(const Metrics& metrics);
  /// For an evaluation, whose numbers must not be averaged with an earlier one's.
  void set_evaluation(Metrics metrics) { evaluation_ = std::move(metrics); }

  /// The key of the first `[stop]` rule that is met, or nothing.
  std::string_view stop_reason() const;

  /// The counts and the window's means, which open every report.
  Report headline() const;

  bool report_due() const;
  /// Means and maxima cover the time since the last report; sums cover the run.
  /// `amend` may add to it.
  Report report(const CreditLedger& ledger, const std::function<void(Report&)>& amend = {});
  /// Whether training has moved on since the last report, in this process or before a resume.
  bool has_news() const;
  /// The last known value of everything that has been reported.
  const Report& latest() const { return latest_; }

  Tally tally;

 private:
  void trim_window();

  const Config& config_;
  Metrics period_;
  Metrics evaluation_;
  Report latest_;
  double window_return_ = 0;
  double reported_seconds_;
  int64_t reported_steps_;
  int64_t reported_updates_;
};

}  // namespace troupe
