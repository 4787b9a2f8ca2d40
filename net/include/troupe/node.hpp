#pragma once

// A node of a cluster inside your own program. Link `Troupe::troupe` or `Troupe::shared`.

#include <troupe/trainer.hpp>

namespace troupe {

/// Runs any node of the config's `[[nodes]]`, or a worker node that is not listed, on threads of its own. A
/// `Driver` on a worker node feeds the learners wherever they are. It keeps trying to reach the cluster for
/// as long as it lives.
///
/// Only the coordinator's node has a folder, reports and the controls. On any other, `interrupt` leaves the
/// cluster, and the result has only `stopped_by`: `coordinator`, `signal`, or `error` with the reason.
class ClusterNode final : public Trainer {
 public:
  /// Opens the node's ports. The secret is `cluster.secret_file` or `TROUPE_SECRET`. Throws `UsageError`.
  ClusterNode(const std::shared_ptr<const RunSpec>& spec, const std::string& name, const Options& options);
};

}  // namespace troupe
