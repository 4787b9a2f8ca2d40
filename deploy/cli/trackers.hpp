#pragma once

#include <list>

#include "deploy/cli/console.hpp"
#include "net/python/python_process.hpp"

namespace troupe::cli {

/// `report.trackers`. Each has a process, deploy/python/troupe/trackers.py, which follows the run's metrics
/// by itself. So nothing that happens to it reaches the run.
class Trackers {
 public:
  Trackers(const Config& config, const fs::path& folder, ProgressDisplay& display);

  /// Gives them a while to send the rest.
  void finish(const Result& result);

 private:
  struct Tracker {
    std::string name;
    std::optional<net::PythonProcess> process = {};
  };

  void warn(const Tracker& tracker, const Error& error);

  ProgressDisplay& display_;
  std::list<Tracker> trackers_;
};

}  // namespace troupe::cli
