#pragma once

#include <mutex>

#include "core/reporting/status.hpp"
#include "core/support/stopwatch.hpp"
#include "net/http/http_server.hpp"

namespace troupe::net {

/// The latest word on a node's run, for those who ask from outside. Any thread may use it.
class StatusBoard {
 public:
  explicit StatusBoard(double stall_seconds) : stall_seconds_(stall_seconds) {}

  void post(const RunStatus& status);
  /// For a node that has no coordinator to say more.
  void post(const std::string& state);

  std::string json() const;
  /// `/metrics` and `/healthz`.
  Page page(std::string_view path) const;

 private:
  struct Snapshot {
    RunStatus status;
    double idle_seconds;
    bool healthy;
  };

  /// Pages are made from a copy, so that a reader does not hold up the coordinator.
  Snapshot snapshot() const;

  double stall_seconds_;
  mutable std::mutex mutex_;
  RunStatus status_{"starting", {}, {}};
  Stopwatch since_progress_;
  bool has_progressed_ = false;
};

}  // namespace troupe::net
