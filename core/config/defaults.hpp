#pragma once

#include <optional>
#include <string>

#include <fmt/format.h>

#include "core/algorithm/data_plan.hpp"
#include "core/config/config.hpp"

namespace troupe {

/// All that a default may depend on. Of several policies, it describes the most demanding.
struct Task {
  size_t continuous_actions = 0;  ///< The numbers of an action that are not choices.
  size_t numbers = 0;             ///< Those of an observation that are neither choices nor pixels.
  size_t image_side = 0;          ///< The shorter side of the largest image; 0 without one.
  size_t step_bytes = 0;          ///< What replay keeps of an observation.
  bool pretrained = false;        ///< Whether a policy that is trained starts from another run's.
  std::optional<int64_t> env_steps = {};
  bool league = false;
  size_t workers = 1;         ///< Over all listed nodes.
  size_t batched_copies = 1;  ///< Those that a vector environment is made with.
  bool may_normalise = true;  ///< Whether some policy's observations may be normalised unasked.
  size_t agents = 1;
  size_t most_choices = 0;  ///< Of any one number of an observation.
  bool has_goals = false;   ///< Whether hindsight can ask the environment for other goals' rewards.
  bool hides_keys = false;  ///< Whether some policy sees only a part of its observation.

  /// Whether it is a simulator such as those for robots, whose steps are cheap and come by the thousand.
  bool has_many_copies() const { return batched_copies >= 256; }
  /// Whether narrow networks will do.
  bool is_small() const { return numbers + continuous_actions <= 8; }
  /// Such as MiniGrid's and MinAtar's.
  bool has_grids() const { return image_side > 0 && !has_pictures(); }
  bool has_pictures() const { return image_side >= 32; }
};

/// Where an algorithm puts the defaults that suit a task. What the user gave is left as it is, and so is an
/// option that the algorithm does not have.
class Defaults {
 public:
  Defaults(Config& config, const Task& task) : task(task), config_(config) {}

  bool given(const std::string& key) const { return config_.given(key); }
  /// As TOML.
  std::string text_of(const std::string& key) const { return config_.text_of(key).value_or(""); }

  /// A number or a flag; or else TOML, such as `"[256, 256]"`.
  void set(const std::string& key, const auto& value) {
    config_.choose(key, fmt::format("{}", value), false);
  }
  /// For one that depends on the run's length, which a resume or a rerun may change.
  void set_anew(const std::string& key, const auto& value) {
    config_.choose(key, fmt::format("{}", value), true);
  }

  /// `algorithm.learning_rate` falls from `first` to a fiftieth of that at the end of the run. In a long run,
  /// or one with no end, most of the fall comes early, and the rest is spread over whatever remains.
  void let_rate_fall(double first);

  /// Whether the run is known to end before that many env steps.
  bool ends_before(int64_t env_steps) const { return task.env_steps && *task.env_steps < env_steps; }

  /// Wherever there is something to normalise.
  void normalize_observations() {
    if (task.may_normalise) set("model.normalize_observations", true);
  }

  /// A round as the algorithm would have it on one machine.
  struct UsualRound {
    size_t envs;  ///< Over all workers.
    size_t fragment_steps;
    size_t shortest;  ///< Of a fragment that still carries rewards far enough back.
  };

  /// Chooses `workers.envs` and `algorithm.fragment_steps` so that a round keeps its size with any number of
  /// workers and environments.
  void divide_round(const UsualRound& usual);
  /// What that has chosen.
  const RoundPlan& round() const { return round_; }
  /// The steps in one fragment from each listed worker.
  size_t steps_under_way() const;

  /// For such a simulator, once the round is divided: a quarter of it, or as much less as leaves the run
  /// 20,000 updates.
  std::optional<size_t> minibatch_for_many_copies(size_t epochs) const;

  /// Whether the config has the defaults of that `config_version` or a later one.
  bool since(int64_t version) const { return config_.version >= version; }

  const Task task;

 private:
  size_t fragment_steps() const;

  Config& config_;
  RoundPlan round_;
};

}  // namespace troupe
