#pragma once

#include "actors/protocols/replay.hpp"
#include "actors/protocols/sampling.hpp"
#include "core/learner/update_path.hpp"

namespace troupe {

struct Join;

struct Poll {};

/// The clock, and what has been logged since the last of these.
struct LearnerReport {
  Clock clock;
  Metrics metrics;
  auto fields() { return std::tie(clock, metrics); }
};

/// Send the coordinator `LearnerSaved`.
struct Save {
  int64_t cut = 0;
  auto fields() { return std::tie(cut); }
};

struct LearnerSaved {
  LearnerState state;
  Metrics metrics;
  int64_t cut = 0;
  auto fields() { return std::tie(state, metrics, cut); }
};

/// Drop all that is under way, send `Halted`, and wait for the `Join` of this generation.
struct Halt {
  int64_t generation = 0;
  auto fields() { return std::tie(generation); }
};

struct Halted {
  int64_t generation = 0;
  LearnerState state;
  auto fields() { return std::tie(generation, state); }
};

/// Send the coordinator the whole models' weights, to be judged, as soon as the draw or round under way is
/// over.
struct WantWeights {};

using WeightsReceiver = caf::typed_actor<Takes<OfferedWeights>>;

/// The relays of the nodes that have workers, and any subscriptions, each under a number that no other has
/// had.
struct Audience {
  std::map<size_t, WeightsReceiver> relays;
  auto fields() { return std::tie(relays); }
};

/// Only the first learner deals with shards, relays and the coordinator. It passes each draw
/// on to the others, so that all see them in one order.
using LearnerActor = SupervisedActor::extend<Takes<Join>, Takes<Draw>, Takes<GradientPart>, Takes<Audience>,
                                             Takes<WeightsTaken>, Takes<Tick>, Takes<Continue>,
                                             Answers<Poll, LearnerReport>, Takes<Save>, Takes<WantWeights>>;

using HaltableLearner = LearnerActor::extend<Takes<Halt>>;

/// A learner's first message in each generation: who it works with, and the state to start from unless that
/// is empty.
struct Join {
  std::vector<LearnerActor> learners;
  std::vector<ReplayActor> shards;  ///< Null where one is missing.
  LearnerState state;
  std::vector<Batch> first_weights;  ///< They go over the state's: see `UpdatePath::load`.
  int64_t generation = 0;            ///< It takes only draws and gradients that have this one.
  auto fields() { return std::tie(learners, shards, state, first_weights, generation); }
};

}  // namespace troupe
