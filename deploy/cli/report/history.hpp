#pragma once

#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/support/files.hpp"

namespace troupe::report {

/// What a run folder says of its training.
struct History {
  fs::path folder;
  /// Its resolved config, less what differs between repeats of one experiment. Keys are dotted.
  std::map<std::string, std::string> settings;
  /// A value for each report, NaN where it had none.
  std::map<std::string, std::vector<double>> metrics;

  /// Throws `UsageError`. It makes no environment and loads no plug-in.
  static History read(const fs::path& folder);

  /// The last that is known; NaN if none is.
  double last(const std::string& metric) const;
};

/// A sweep's folder.
struct Sweep {
  struct Entry {
    std::string settings;
    double mean = NAN, low = NAN, high = NAN;
    size_t runs = 0;
  };

  fs::path folder;
  std::vector<fs::path> runs;  ///< Those that have made a report.
  std::vector<Entry> ranking;  ///< Empty until it has ended.

  /// Nothing if the folder is no sweep's.
  static std::optional<Sweep> read(const fs::path& folder);
};

/// Runs that differ only in their seeds.
struct Experiment {
  std::string name;
  std::vector<History> runs;
};

/// Each is named for the settings that tell it from the others.
std::vector<Experiment> group_by_settings(std::vector<History> runs);

}  // namespace troupe::report
