#pragma once

#include <optional>
#include <string>
#include <vector>

namespace troupe {

class Config;
struct NodeEntry;

/// What one node runs: `[workers]` and `[learners]`, under whatever its entry says of its own.
struct NodePlan {
  /// A count is 0 where the node lacks the role.
  NodePlan(const Config& config, const NodeEntry& node);

  /// That of its learner `i`, such as `cpu` or `cuda:1`.
  std::string learner_device(size_t i) const;
  /// As many as it asks for, or fewer if its learners would otherwise pass this process's CPU limit.
  size_t usable_learner_threads(std::optional<size_t> cpus = {}) const;

  size_t workers = 0;
  bool central_inference = false;
  std::string worker_device;
  size_t learners = 0;
  std::vector<std::string> learner_devices;
  size_t learner_threads = 1;
};

}  // namespace troupe
