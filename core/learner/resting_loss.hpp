#pragma once

#include <optional>

#include "core/backends/parameter_store.hpp"
#include "core/graph/record.hpp"
#include "core/model/model_spec.hpp"

namespace troupe {

/// A loss for the updates in which some weights take no step. It lacks the terms that train nothing else.
struct RestingLoss {
  graph::Record record;
  std::vector<bool> paused;  ///< By report: those that are 0 here, since only such terms made their calls.
};

/// Nothing if no call to a network would be saved.
std::optional<RestingLoss> resting_loss(const graph::Record& loss, const ModelSpec& model,
                                        std::span<const ParameterStore::Range> resting);

}  // namespace troupe
