#pragma once

#include "actors/protocols/supervised.hpp"
#include "core/data/flow.hpp"

namespace troupe {

/// Sample one fragment. Weights ride with credit, so credit bounds them too, and a new worker has
/// current ones before its first step.
struct Sample {
  Credit credit;
  Weights weights;
  auto fields() { return std::tie(credit, weights); }
};

using WorkerActor = SupervisedActor::extend<Takes<Sample>, Takes<Continue>>;

/// Turn a fragment into gradients at the weights that sampled it.
struct Differentiate {
  Fragment fragment;
  Weights weights;
  auto fields() { return std::tie(fragment, weights); }
};

using GradientActor = SupervisedActor::extend<Takes<Differentiate>>;

/// Pass this credit to the worker as soon as the weights that it names are here.
struct Grant {
  Credit credit;
  WorkerActor worker;
  auto fields() { return std::tie(credit, worker); }
};

/// The relay has the last weights that were sent, so the next may follow.
struct WeightsTaken {};

/// New weights whose sender wants to hear when they have arrived.
struct OfferedWeights {
  Weights weights;
  auto fields() { return std::tie(weights); }
};

/// Keeps a node's newest weights. A synchronous run sends bare `Weights`, since its rounds already
/// keep them from piling up.
using RelayActor =
    SupervisedActor::extend<Takes<Grant>, Takes<Weights>, Answers<OfferedWeights, WeightsTaken>>;

}  // namespace troupe
