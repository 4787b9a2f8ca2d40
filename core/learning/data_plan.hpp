#pragma once

#include <optional>
#include <string>

#include "core/config/options.hpp"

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

  double gamma = 0.99;
  size_t n_step = 1;
  size_t batch_size = 64;
  int64_t warmup_steps = 1000;
  double updates_per_step = 0.25;

  /// Declares all but `gamma`, which the algorithm sets.
  void declare(Options& options);
  bool prioritized() const { return selector == "prioritized"; }
  size_t shard_capacity() const { return (capacity + shards - 1) / shards; }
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

  size_t shards() const { return replay ? replay->shards : 1; }
};

void declare_fragment_steps(Options& options, size_t& fragment_steps);

/// The plan of an algorithm that learns from replay.
DataPlan replay_plan(const ReplayPlan& replay, size_t fragment_steps, bool sample_async);

}  // namespace troupe
