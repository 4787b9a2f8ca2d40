#pragma once

// What goes round the training loop: credit and weights to a worker, a fragment to a replay shard,
// a draw to the learner, feedback to the shard, a receipt to the coordinator. `fields` lists what
// the actors serialise.

#include <compare>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "core/data/batch.hpp"
#include "core/data/metrics.hpp"

namespace troupe {

/// How far training has come. Schedules and target networks follow it.
struct Clock {
  int64_t env_steps = 0;
  int64_t updates = 0;

  auto fields() { return std::tie(env_steps, updates); }
  bool operator==(const Clock&) const = default;
};

/// Orders weights. A resume, or a change among the learners and shards, begins a new generation, so its
/// weights count as newer than any that were lost with the old one.
struct Version {
  int64_t generation = 0;
  int64_t publication = 0;  ///< From 0 in each generation. A synchronous run makes one a round.

  auto fields() { return std::tie(generation, publication); }
  auto operator<=>(const Version&) const = default;
};

struct Weights {
  Version version;
  Clock clock;
  /// For each policy: `parameters`, flat, and the observation filter's moments under `filter/`. Whole ones
  /// have any `reward_unit` that their values are in. A league's has a snapshot too, under `opponent/`.
  std::vector<Batch> policies;

  auto fields() { return std::tie(version, clock, policies); }
};

/// The right to sample one fragment.
struct Credit {
  int64_t ticket = 0;
  size_t worker = 0;
  Version version;            ///< The oldest weights that it may be sampled with. Names a synchronous round.
  size_t fragment_steps = 0;  ///< The worker's share of a round; 0 for the plan's.

  auto fields() { return std::tie(ticket, worker, version, fragment_steps); }
};

struct Episode {
  double total_return = 0;
  int64_t length = 0;
  int64_t ended_at = 0;  ///< The step of its fragment at which it ended.
  size_t worker = 0;     ///< Known from the shard's receipt on.

  auto fields() { return std::tie(total_return, length, ended_at, worker); }
};

/// What a policy's normalisers count of steps that the learner is not sent whole.
struct Readings {
  Array observations;                    ///< f32: each step's numbers that belong to no image.
  Array rewards;                         ///< f32
  Array lanes = Array(DType::i32, {0});  ///< For each reward; the complement if its step terminated.

  auto fields() { return std::tie(observations, rewards, lanes); }
};

/// What one worker sampled for one credit.
struct Fragment {
  Credit credit;
  Clock sampled_at;  ///< The clock of the weights that were used.
  int64_t env_steps = 0;
  /// One for each policy; empty where it has no steps. Where workers compute gradients, those take
  /// their place on the way to the shard.
  std::vector<Batch> trajectories;
  std::vector<Readings> readings;  ///< Only then: those of the steps that were left behind.
  std::vector<Episode> episodes;   ///< Those that ended in it.
  Metrics metrics;
  Batch games = {};  ///< A league's: see `League::count`.

  auto fields() {
    return std::tie(credit, sampled_at, env_steps, trajectories, readings, episodes, metrics, games);
  }
};

/// A shard's word that it has taken some fragments, or turned one down.
struct Receipt {
  std::vector<Credit> credits;
  std::string drop_reason;  ///< Empty if they were accepted.
  int64_t env_steps = 0;
  std::vector<Episode> episodes;  ///< In the order in which they ended.
  Metrics metrics;
  size_t slowest = 0;  ///< Of a synchronous round: the worker whose fragment came last,
  double waited = 0;   ///< and the seconds for which half of the fragments had been there by then.

  auto fields() { return std::tie(credits, drop_reason, env_steps, episodes, metrics, slowest, waited); }
};

/// Data for some updates, with all that the shard has taken in since its last draw.
struct Draw {
  size_t shard = 0;
  /// One for each policy; empty where there is nothing to learn from.
  std::vector<Batch> data;
  int64_t new_env_steps = 0;
  std::vector<Readings> new_readings;  ///< One for each policy, unless `data` is the new steps themselves.
  std::vector<int64_t> sampled_at;     ///< For each new fragment, the updates behind its weights.
  bool publish = false;                ///< Whether workers get new weights afterwards.
  int64_t generation = 0;
  int64_t updates_to_come = 0;  ///< Those that later draws will bring for the same steps.
  Batch games = {};             ///< A league's.
  /// For each policy, unless the list is empty. `room` offers the learner a table's frames to keep: their
  /// count and size. Once it has agreed, `data` has no observations. `places` then lists the frames of each,
  /// and then of each that they led to: a place on the device, or the complement of a row in `new`. The rows
  /// of that go to `new_places`, where those are not negative.
  std::vector<Batch> frames = {};

  auto fields() {
    return std::tie(shard, data, new_env_steps, new_readings, sampled_at, publish, generation,
                    updates_to_come, games, frames);
  }
};

/// The learner's word that it is done with a draw.
struct Feedback {
  Clock clock;
  std::vector<Batch> errors;              ///< For each policy, `key` and `error`; empty without priorities.
  int64_t generation = 0;                 ///< The draw's.
  std::vector<size_t> keeps_frames = {};  ///< The policies for which it agrees to the draw's offer.

  auto fields() { return std::tie(clock, errors, generation, keeps_frames); }
};

}  // namespace troupe
