#pragma once

#include <map>

#include "core/checkpoint/tally.hpp"
#include "core/reporting/report.hpp"
#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Warns, once each, of what a run should have reported by now and has not, and of signs that it is going
/// wrong.
class Advice {
 public:
  /// `tally` must outlive it.
  Advice(const RunSpec& spec, const Tally& tally, Log log);

  /// After the tally's window has changed.
  void on_episodes(double window_return);
  void on_report(const Report& report);
  void on_end() { look_for_gaps(true); }

 private:
  /// How long a sign has lasted.
  struct Streak {
    int64_t since = 0;  ///< In env steps.
    int reports = 0;
    bool told = false;
  };

  void look_for_gaps(bool run_is_over);
  void look_at_processes(const Report& report);
  void look_for_drops(const Report& report);
  void diagnose(const Report& report, size_t index);
  /// Whether to warn now of a sign that must last for this many steps, and for two reports.
  bool lasted(const std::string& sign, bool shows, int64_t steps);
  /// Whether the return is no better than at the start, or has fallen most of the way back.
  bool stalled() const;

  const RunSpec& spec_;
  const Tally& tally_;
  Log log_;
  double learnt_share_told_ = 0.9;
  bool gaps_told_ = false;
  bool untrained_;  ///< At this process's start.
  int64_t reported_at_;
  double first_return_ = NAN, peak_return_ = -infinity, return_ = NAN;
  std::map<std::string, Streak> streaks_;
  std::vector<double> largest_rewards_;  ///< By policy.
};

}  // namespace troupe
