#pragma once

#include <map>
#include <string>

#include "core/spec/run_spec.hpp"

namespace troupe::net {

using SharedSettings = std::map<std::string, std::string>;

/// What every node of a run must have the same. It leaves out what only the coordinator reads, and what
/// belongs to one machine, such as paths, addresses and devices.
SharedSettings shared_settings(const RunSpec& spec);

/// The coordinator's, with its changes and the version of its defaults, for `with_offered`.
std::string offered_settings(const RunSpec& spec);
/// The overrides among them that give the record of an algorithm from Python.
std::vector<std::string> record_among(const std::string& settings);

/// The spec with the coordinator's settings, wherever this node's user gave none, and with its changes. It
/// takes none that names code.
std::shared_ptr<const RunSpec> with_offered(const std::shared_ptr<const RunSpec>& spec,
                                            const std::string& settings);

/// A config for a node that has none, as TOML: what the coordinator's user gave, but for what is that
/// machine's own affair.
std::string config_for_joining(const RunSpec& spec);

/// Names the first few differences; nothing if there is none. An option that only one node's release has is
/// none while it is left as it was declared.
std::string differences(const std::string& one, const SharedSettings& ones, const std::string& other,
                        const SharedSettings& others);

}  // namespace troupe::net
