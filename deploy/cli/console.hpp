#pragma once

#include <cmath>
#include <deque>
#include <mutex>
#include <string>

#include "core/config/config.hpp"
#include "core/reporting/report.hpp"
#include "core/support/log.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe::cli {

/// Writes to standard output and flushes. Throws if that fails.
void print_result(std::string_view text);

/// These write one message to standard error, with control characters made harmless.
void print_error(std::string_view text);
void print_log(Severity severity, const std::string& text);

/// From now on those lines start with the time and a node's name. Call it before any thread starts.
void label_log(const std::string& node);
/// From now on they go to this file. Errors also go to standard error.
void log_to_file(const fs::path& file, const Config& config);

/// Such as `1m05s`.
std::string duration(double seconds);
std::string shown_return(double value);
/// Rounded, with commas; `-` if it is not finite.
std::string count(double number);
/// With control characters made harmless.
std::string printable(std::string_view text);

/// A run's progress on standard error: one live line on a terminal, and plain lines elsewhere.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(const Config& config);

  void show(const Report& report);
  void log(Severity severity, const std::string& text);
  /// For news of the run's start or end, which a caller that follows events has anyway.
  void announce(const std::string& text);
  /// Shows the last report, and leaves it on the screen.
  void finish(const Report& report);

 private:
  std::string describe(const Report& report, bool with_time_left) const;
  double recent_rate() const;
  void draw();

  const Config& config_;
  const bool live_;
  std::mutex mutex_;  ///< The thread that takes signals logs too.
  std::string line_;
  double evaluated_ = NAN;  ///< Stands in for the training return in an offline run.
  Stopwatch since_shown_;
  std::optional<Report> first_;
  double shown_at_ = 0;
  std::deque<std::pair<double, double>> recent_;  ///< When the steps have grown of late, and to what.
};

}  // namespace troupe::cli
