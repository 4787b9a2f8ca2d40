#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/algorithm/data_plan.hpp"
#include "core/data/batch.hpp"
#include "core/data/space.hpp"

namespace troupe {

struct OptimiserOptions {
  Schedule learning_rate{3e-4};
  double max_gradient_norm = 0.5;
  double adam_epsilon = 1e-5;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.999;
  double weight_decay = 0;

  void declare(Options& options);
};

struct TargetOptions {
  int64_t period = 500;
  double tau = 1;

  void declare(Options& options);
};

/// Some of a model's parameters, which are clipped and optimised together.
struct ParameterGroup {
  std::string name = {};  ///< A group with one also reports `learning_rate/NAME`.
  /// The names of networks and tensors. One group may name none, and then has all the rest.
  std::vector<std::string> parts = {};
  OptimiserOptions optimiser = {};
  int64_t period = 1;  ///< It takes a step in one update of this many.
  std::optional<TargetOptions> targets = {};
  Schedule rate_share = Schedule(1);  ///< Multiplies its learning rate.
  bool follows_kl = true;             ///< Whether `KlOptions::adaptive` does too.
};

/// Lets critics learn at a rate of their own, and before the policy does.
struct CriticTraining {
  std::optional<Schedule> learning_rate;
  int64_t warmup_steps = 0;

  /// Returns the rate's option.
  Option& declare(Options& options);
  /// `whole` alone, unless those options take the networks called `critics` out of it, with any encoder
  /// of theirs.
  std::vector<ParameterGroup> split(const ParameterGroup& whole, std::vector<std::string> critics) const;
};

/// Holds a batch's updates near the policy that sampled it, by the metric `kl`, which the loss must report.
struct KlOptions {
  double target = infinity;
  double adaptive = infinity;
  bool starts_low_after_warmup = true;

  void declare(Options& options);
};

/// A column that the learner adds to each trajectory: some numbers, standardised by their running mean and
/// variance and clipped to 5 deviations.
struct StandardisedColumn {
  std::string name;
  std::function<Array(const Batch& trajectory, const Space& observation)> numbers;  ///< f32 [rows, width].
};

/// How a learner turns its batches into updates.
struct Training {
  std::vector<ParameterGroup> groups;  ///< A parameter that is in none is never changed.
  /// With this, each batch is a minibatch from replay, and the rest does not apply.
  const ReplayPlan* replay = nullptr;

  size_t epochs = 1;
  size_t minibatch_size = SIZE_MAX;
  size_t sequence_length = 16;  ///< For a recurrent model.
  /// Divides rewards by the running standard deviation of the return under this discount.
  std::optional<double> reward_scaling = {};
  KlOptions kl = {};
  std::vector<StandardisedColumn> standardised = {};
  /// With replay too: divides rewards by the root mean square of those that are not 0. The metrics `q_mean`,
  /// `td_error` and `advantage_scale`, and the `q` and `value` of `explain`, are multiplied back.
  bool normalize_rewards = false;
  /// With that and replay, for a critic of bounded values: the unit is the standard deviation of the
  /// discounted return, or as much more as keeps every return so far within this.
  std::optional<double> largest_return = {};
  /// For a recurrent model: whether `prepare` runs along the sequences that the loss will. Otherwise it takes
  /// one step from the state that the worker had at each row, which is the same only for the same weights.
  bool unrolls_in_prepare = false;
  /// Adds columns to each trajectory, before `prepare`.
  std::function<void(Batch& trajectory)> add_columns = {};
};

}  // namespace troupe
