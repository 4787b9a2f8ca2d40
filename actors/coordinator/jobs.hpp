#pragma once

#include <functional>
#include <map>

#include "actors/coordinator/roster.hpp"

namespace troupe {

struct Failure {
  std::string node;
  std::string actor;
  std::string text;
  bool hung = false;
  Role role = Role::worker;
};

/// The jobs that the coordinator has given to nodes.
class Jobs {
 public:
  struct Handlers {
    std::function<void(const SupervisedActor&)> on_spawned;
    std::function<void(const Failure&)> on_failure;
  };

  explicit Jobs(CoordinatorActor::pointer self) : self_(self) {}

  /// Returns the job's id. Each handler is called at most once, and neither after it is dismissed.
  int64_t spawn(const Member& node, const Job& job, Handlers handlers, double delay_seconds = 0);
  void dismiss(int64_t id);
  void dismiss_all();

  void on_spawned(const Spawned& spawned);
  void on_failed(const JobFailed& failed);
  void on_tick(double seconds);

 private:
  struct Entry {
    std::string node;
    NodeManagerActor host;
    Job job;
    Handlers handlers;
    double delay_seconds = 0;
  };

  CoordinatorActor::pointer self_;
  std::map<int64_t, Entry> entries_;
  int64_t next_id_ = 1;
};

}  // namespace troupe
