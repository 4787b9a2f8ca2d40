#pragma once

// The layers for parts of an observation that an MLP cannot take as they are: images, sets and large choices.

#include "core/config/config.hpp"
#include "core/model/encoder.hpp"
#include "core/model/network_spec.hpp"

namespace troupe {

/// The network on an image of [channels, height, width]. Its tensors' names start with `stem`.
NetworkSpec convolutions(const Config& config, const std::string& name, const std::string& stem,
                         const Shape& image);

/// For a trunk whose inputs end in the encoder's vector: puts embeddings in place of its indices, and a
/// summary in place of each set. Returns whether it had any.
bool add_sets_and_embeddings(NetworkSpec& trunk, const Config& config, const Encoder& encoder);

}  // namespace troupe
