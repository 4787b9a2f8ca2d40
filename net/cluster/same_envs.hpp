#pragma once

#include "core/spec/run_spec.hpp"

namespace troupe::net {

/// For the coordinator to give other nodes: an `EnvSample` as text, or nothing if there can be none.
std::string sample_for_nodes(const RunSpec& spec);

/// Why this machine's environment is not the one that `head` has sampled; nothing if it is, or if it fails,
/// which its workers will report.
std::string env_difference(const RunSpec& spec, const std::string& sample, const std::string& head);

}  // namespace troupe::net
