#pragma once

#include "algorithms/common/network.hpp"

namespace troupe {

std::unique_ptr<Network> make_torch_network(const ModelSpec& model, const std::string& name);

}  // namespace troupe
