#pragma once

#include <cmath>
#include <mutex>
#include <string>

#include "core/config/config.hpp"
#include "core/run/log.hpp"
#include "core/run/report.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe::cli {

/// Writes to standard output and flushes. Throws if that fails.
void print_result(std::string_view text);

/// These write one line to standard error, with control characters made harmless.
void print_error(std::string_view text);
void print_log(Severity severity, const std::string& text);

/// A run's progress on standard error: one live line on a terminal, and plain lines elsewhere.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(const Config& config);

  void show(const Report& report);
  void log(Severity severity, const std::string& text);
  /// Shows the last report, and leaves it on the screen.
  void finish(const Report& report);

 private:
  std::string describe(const Report& report, bool with_time_left) const;
  void draw();

  const Config& config_;
  const bool live_;
  std::mutex mutex_;  ///< The thread that takes signals logs too.
  std::string line_;
  double evaluated_ = NAN;  ///< Stands in for the training return in an offline run.
  Stopwatch since_shown_;
  std::optional<Report> first_;
};

}  // namespace troupe::cli
