#pragma once

#include "actors/protocols/supervised.hpp"
#include "core/data/flow.hpp"

namespace troupe {

/// Take over these saved shards. Sent before any fragment.
struct RestoreShard {
  Clock clock;
  std::vector<Batch> states;
  auto fields() { return std::tie(clock, states); }
};

/// Admit no more fragments, and send `ShardSaved` once the learner has dealt with every draw.
struct Pause {};

/// Admit fragments again.
struct Resume {};

using ReplayActor = SupervisedActor::extend<Takes<Fragment>, Takes<Feedback>, Takes<RestoreShard>,
                                            Takes<Pause>, Takes<Resume>>;

}  // namespace troupe
