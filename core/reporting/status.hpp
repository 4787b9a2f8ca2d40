#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "core/reporting/report.hpp"
#include "core/support/machine.hpp"

namespace troupe {

/// What an actor says of itself. NaN is for what it has none of.
struct Vitals {
  double work = 0;      ///< Env steps, or a learner's updates, since it started.
  double queue = 0;     ///< Credits, fragments or draws that wait for it.
  double lag = NAN;     ///< How many updates old the weights behind its latest steps were.
  double memory = NAN;  ///< The bytes of weights or steps that it holds.

  auto fields() { return std::tie(work, queue, lag, memory); }
};

struct ActorStatus {
  std::string name;
  Vitals vitals;
  double rate = 0;  ///< Work a second.
  int64_t restarts = 0;

  auto fields() { return std::tie(name, vitals, rate, restarts); }
};

struct NodeStatus {
  std::string name;
  std::string roles;
  std::string state;  ///< `up`, `set aside`, `joining` or `missing`.
  int64_t restarts = 0;
  ProcessUsage usage;
  std::vector<ActorStatus> actors;
  double episode_return = NAN;
};

/// Before a node's name, in a report.
constexpr const char* node_return_prefix = "node_return/";

/// Of the run's folder, or of its mirror.
struct CheckpointStatus {
  double age = NAN;      ///< The seconds of training that no checkpoint has.
  int64_t failures = 0;  ///< Since the last good one.
  std::string error;     ///< The last failure's.
};

/// A live run, as its coordinator sees it.
struct RunStatus {
  std::string state;  ///< Such as `training`, or who it is waiting for.
  Report metrics;     ///< The latest value of each.
  std::vector<NodeStatus> nodes;
  CheckpointStatus checkpoint = {};
  std::string report_error = {};  ///< Why reports are waiting to be written, if they are.
  std::optional<CheckpointStatus> mirror = {};

  std::string to_json() const;
};

}  // namespace troupe
