#pragma once

#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// The files of an offline run as one trajectory. Logs what each holds. Throws `UsageError`.
Batch load_offline_data(const RunSpec& spec, const Log& log);

/// What `TableReader::spaces` says of the first file. Throws `UsageError`.
std::string spaces_in_data(const Config& config, const OfflinePlan& plan);

}  // namespace troupe
