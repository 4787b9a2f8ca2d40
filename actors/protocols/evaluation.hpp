#pragma once

#include "actors/protocols/supervised.hpp"
#include "core/data/flow.hpp"

namespace troupe {

/// Play these episodes, giving up any that are under way, and send `Evaluated`.
struct Evaluate {
  int64_t serial = 0;
  Weights weights;
  size_t first_episode = 0;
  size_t count = 0;
  auto fields() { return std::tie(serial, weights, first_episode, count); }
};

using EvaluatorActor = SupervisedActor::extend<Takes<Evaluate>, Takes<Continue>>;

}  // namespace troupe
