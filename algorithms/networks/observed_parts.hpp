#pragma once

// The layers for parts of an observation that an MLP cannot take as they are: images, sets, large choices
// and histories.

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

/// For the same trunk: adds the changes between the frames of each key that has a history. Frames are so
/// alike that an MLP would be slow to find a velocity in them.
void add_changes(NetworkSpec& trunk, const Encoder& encoder);

}  // namespace troupe
