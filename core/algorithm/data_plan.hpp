#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "core/options/options.hpp"

namespace troupe {

/// A replay table: what it keeps, how it is drawn from, and how often.
struct ReplayPlan {
  size_t capacity = 100'000;
  std::string selector = "uniform";
  double alpha = 0.6;
  Schedule beta{0.4};
  double epsilon = 1e-6;
  size_t shards = 1;
  bool checkpoint = true;
  size_t frames = 1;  ///< In each observation. The run sets it from `env.frame_stack`.

  double gamma = 0.99;
  size_t n_step = 1;
  size_t batch_size = 64;
  int64_t warmup_steps = 1000;
  double updates_per_step = 0.25;
  double hindsight = 0;
  /// Those of the columns that `act` defines which are stored, and come with each step that is drawn.
  std::vector<std::string> columns = {};

  // For a recurrent model.
  size_t sequence_length = 16;
  size_t burn_in = 4;
  size_t state_size = 0;  ///< The run sets it from the model.

  /// Declares all but `gamma`. An offline algorithm needs only `declare_batch_size`.
  void declare(Options& options);
  void declare_batch_size(Options& options);
  /// Of a minibatch for a recurrent model: its sequences, and the rows that each takes.
  size_t sequences() const { return (batch_size + sequence_length - 1) / sequence_length; }
  size_t sequence_rows() const { return burn_in + sequence_length; }

  bool prioritized() const { return selector == "prioritized"; }
  size_t shard_capacity() const { return (capacity + shards - 1) / shards; }
};

/// Where the steps of an algorithm that samples none come from.
struct OfflinePlan {
  std::vector<std::string> paths;
  FreeTable columns;
  bool clip_actions = false;
  /// Without paths, `troupe train` makes a data set with these before it starts.
  std::string teacher;
  size_t teacher_steps = 20'000;
  size_t random_steps = 0;
  std::string actions = {};  ///< `env`, `normalized`, or not said.
  std::string layout = {};
  std::string decimal = {};
  /// Whether the algorithm learns from rewards and from what an action led to, and not only from the action.
  bool needs_outcomes = true;

  /// Under an algorithm that samples, the data set's part of each batch.
  double share = 0.25;

  void declare(Options& options);
  void declare_as_demonstrations(Options& options);
};

/// The steps that a run samples with one set of weights, however many environments share them.
struct RoundPlan {
  size_t steps = 0;  ///< 0 if the algorithm leaves a round to follow the workers.
  /// The range within which a fragment's length follows the workers that are there; 0 if it was given.
  size_t shortest = 0;
  size_t longest = 0;

  /// For that many environments in all.
  size_t fragment_steps(size_t envs) const {
    return std::clamp((steps + envs / 2) / envs, shortest, longest);
  }
};

/// How an algorithm wants its data to flow. The actors follow this, and so name no algorithm.
struct DataPlan {
  /// Steps that each environment takes for one credit.
  size_t fragment_steps = 1;
  /// In rounds: every worker samples with the same weights, then the learner takes it all.
  bool synchronous = true;
  /// Fragments that one worker may have under way.
  size_t credit = 1;
  /// Without one, fragments queue, and each is learnt from once.
  std::optional<ReplayPlan> replay;
  /// The env steps that make one draw from a queue.
  int64_t batch_steps = 1;
  /// A queue drops a fragment whose weights are more updates old than this.
  int64_t max_policy_lag = INT64_MAX;
  /// Each worker turns its fragments into gradients, and the learner only applies them.
  bool worker_gradients = false;
  /// With one, the replay table holds a data set, there are no rollout workers, and the env-step
  /// clock counts updates.
  std::optional<OfflinePlan> offline;
  /// A data set that is drawn from beside the replay table.
  std::optional<OfflinePlan> demonstrations = {};
  RoundPlan round = {};  ///< The run sets it from `Defaults::divide_round`.

  /// Either of those.
  const std::optional<OfflinePlan>& data_set() const { return offline ? offline : demonstrations; }
  /// Whether its steps come from rollout workers.
  bool samples() const { return !offline; }
  /// What an update adds to the env-step clock, which otherwise only sampled steps move.
  int64_t steps_per_update() const { return samples() ? 0 : 1; }
  size_t longest_fragment() const { return std::max(fragment_steps, round.longest); }
  size_t shards() const { return replay ? replay->shards : 1; }
};

void declare_fragment_steps(Options& options, size_t& fragment_steps);

/// The plan of an algorithm that learns from replay.
DataPlan replay_plan(const ReplayPlan& replay, size_t fragment_steps, bool sample_async,
                     const OfflinePlan& demonstrations = {});

/// The plan of an algorithm that learns from a data set.
DataPlan offline_plan(const ReplayPlan& replay, const OfflinePlan& offline);

}  // namespace troupe
