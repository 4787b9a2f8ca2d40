#pragma once

#include <map>
#include <string>

#include "core/spec/run_spec.hpp"

namespace troupe::net {

using SharedSettings = std::map<std::string, std::string>;

/// What every node of a run must have the same. It leaves out what only the coordinator reads, and what
/// belongs to one machine, such as paths, addresses and devices.
SharedSettings shared_settings(const RunSpec& spec);

/// Those of them that the coordinator's user did not give or has changed since, and the version of the
/// defaults, for `with_derived`.
std::string derived_settings(const RunSpec& spec);
/// The overrides among them that give the record of an algorithm from Python.
std::vector<std::string> record_among(const std::string& settings);

/// The spec with the coordinator's derived settings, wherever this node's user gave none, and with its
/// changes.
std::shared_ptr<const RunSpec> with_derived(const std::shared_ptr<const RunSpec>& spec,
                                            const std::string& settings);

/// Names the first few differences; nothing if there is none. An option that only one node's release has is
/// none while it is left as it was declared.
std::string differences(const std::string& one, const SharedSettings& ones, const std::string& other,
                        const SharedSettings& others);

}  // namespace troupe::net
