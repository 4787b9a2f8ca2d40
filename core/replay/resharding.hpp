#pragma once

#include <span>
#include <vector>

#include "core/spec/run_spec.hpp"

namespace troupe {

/// What one of the run's shards takes over from saved ones: its own, if there are as many as there
/// were, and otherwise an even part of each.
std::vector<Batch> share_of_saved(const RunSpec& spec, std::span<const Batch> saved, size_t shard);

}  // namespace troupe
