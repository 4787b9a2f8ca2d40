#pragma once

#include "actors/protocols/learning.hpp"
#include "actors/protocols/saving.hpp"

namespace troupe {

/// A paused shard's state.
struct ShardSaved {
  size_t shard = 0;
  Batch state;
  auto fields() { return std::tie(shard, state); }
};

/// The learners have made as many updates as a key of `[stop]` allows, and will make no more.
struct LimitReached {
  std::string key;
  auto fields() { return std::tie(key); }
};

struct Evaluated {
  int64_t serial = 0;
  size_t evaluator = 0;
  Metrics metrics;
  auto fields() { return std::tie(serial, evaluator, metrics); }
};

/// Save a checkpoint and end the run.
struct Interrupt {};

/// The coordinator's own timer.
struct Tick {};

using CoordinatorActor =
    caf::typed_actor<Takes<Pong>, Takes<Receipt>, Takes<LearnerReport>, Takes<LimitReached>,
                     Takes<ShardSaved>, Takes<LearnerSaved>, Takes<CheckpointWritten>, Takes<Weights>,
                     Takes<Evaluated>, Takes<Interrupt>, Takes<Tick>>;

}  // namespace troupe
