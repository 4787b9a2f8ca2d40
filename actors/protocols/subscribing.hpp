#pragma once

#include "actors/protocols/sampling.hpp"

namespace troupe {

/// A line of `metrics.jsonl`.
struct Reported {
  std::map<std::string, double> metrics;
  auto fields() { return std::tie(metrics); }
};

/// A host's own actor. It has one message of each kind on its way at a time, and then gets the newest.
using Subscriber = caf::typed_actor<Takes<Weights>, Takes<Reported>>;

struct Subscribe {
  Subscriber subscriber;
  auto fields() { return std::tie(subscriber); }
};

/// To the learner it is one more relay.
using SubscriptionActor = caf::typed_actor<Takes<OfferedWeights>, Takes<Reported>>;

}  // namespace troupe
