#pragma once

// The settings of a node that has only the coordinator's address.

#include "core/spec/run_spec.hpp"
#include "deploy/cli/commands.hpp"

namespace troupe::cli {

std::string default_node_name();

class Joining {
 public:
  /// From the coordinator's config and the user's overrides. Throws `UsageError` if that names code which the
  /// user has neither given nor trusted.
  Joining(const std::string& config, const Arguments& arguments);

  /// The overrides `workers.count` and `learners.count` are the node's own, and not the run's.
  void give_counts(NodeEntry& node) const;

  std::shared_ptr<const RunSpec> spec;

 private:
  NodeSettings own_;
};

}  // namespace troupe::cli
