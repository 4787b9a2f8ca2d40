#pragma once

#include "actors/protocols/supervised.hpp"
#include "core/config/nodes.hpp"
#include "core/data/flow.hpp"

namespace troupe {

/// A shard's first message: any saved shards to take over, and any offline run's steps.
struct StartShard {
  caf::typed_actor<Takes<Draw>> learner;
  Clock clock;
  std::vector<Batch> states;
  Batch data_set;
  auto fields() { return std::tie(learner, clock, states, data_set); }
};

/// Admit no more fragments, and send `ShardSaved` once the learner has dealt with every draw.
struct Pause {
  enum class Debt : uint8_t { paid, forgiven };
  Debt debt = Debt::paid;  ///< What becomes of the updates that replay still owes.
  auto fields() { return std::tie(debt); }
};

/// Admit fragments, or draw from the data set. A shard does neither until it first gets this.
struct Resume {};

/// The workers that a synchronous round waits for.
struct Roll {
  std::vector<size_t> workers;
  auto fields() { return std::tie(workers); }
};

using ReplayActor = SupervisedActor::extend<Takes<Fragment>, Takes<Feedback>, Takes<StartShard>, Takes<Roll>,
                                            Takes<Pause>, Takes<Resume>>;

}  // namespace troupe
