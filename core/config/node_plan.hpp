#pragma once

#include <string>
#include <vector>

#include "core/options/options.hpp"

namespace troupe {

class Config;
struct NodeEntry;

/// What one node runs: `[workers]` and `[learners]`, under whatever its entry says of its own.
struct NodePlan {
  /// A count is 0 where the node lacks the role.
  NodePlan(const Config& config, const NodeEntry& node);

  /// That of its learner `i`, such as `cpu` or `cuda:1`.
  std::string learner_device(size_t i) const;

  size_t workers = 0;
  bool divides_workers = false;  ///< Whether their count is `auto`.
  bool central_inference = false;
  std::string worker_device;
  size_t learners = 0;
  std::vector<std::string> learner_devices;
  Count learner_threads;
};

}  // namespace troupe
