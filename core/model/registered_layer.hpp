#pragma once

#include "core/model/network_spec.hpp"
#include "core/support/registry.hpp"

namespace troupe {

/// What `register_layer` puts into its registry.
struct RegisteredLayer {
  NetworkSpec::Layer layer;
};

}  // namespace troupe
