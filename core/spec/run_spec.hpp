#pragma once

#include <memory>
#include <vector>

#include <troupe/callbacks.hpp>

#include "core/algorithm/algorithm.hpp"
#include "core/config/config.hpp"
#include "core/envs/trial.hpp"

namespace troupe {

/// A config with all that follows from it. Every actor reads the same one, and none can change it.
class RunSpec {
 public:
  /// Makes one environment to learn its spaces, and checks the settings against them and against
  /// each other. Throws `UsageError`. With `known` spaces it makes none.
  static std::shared_ptr<const RunSpec> resolve(std::unique_ptr<Config> config,
                                                std::optional<EnvSpec> known = {});

  /// From a changed copy of `earlier`'s config. The environment stays the same, with whatever a program set
  /// in its factory, unless the settings that make it differ.
  static std::shared_ptr<const RunSpec> revise(std::shared_ptr<const RunSpec> earlier,
                                               std::unique_ptr<Config> config,
                                               const std::string& why_chosen = "");
  /// The same spec, marked as `tried`.
  static std::shared_ptr<const RunSpec> marked_as_tried(const std::shared_ptr<const RunSpec>& spec,
                                                        std::optional<double> step_seconds = {});

  /// From a config's file or its text. Each override is `key=value`.
  static std::shared_ptr<const RunSpec> load(const fs::path& file,
                                             const std::vector<std::string>& overrides = {}) {
    return resolve(Config::load(file, overrides));
  }
  static std::shared_ptr<const RunSpec> parse(std::string_view text,
                                              const std::vector<std::string>& overrides = {}) {
    return resolve(Config::parse(text, "config", overrides));
  }

  const Config& config() const { return *config_; }
  const Algorithm& algorithm() const { return *config_->algorithm; }

  /// The same with a policy's own settings.
  const Config& config(size_t policy) const {
    return own_configs_[policy] ? *own_configs_[policy] : *config_;
  }
  const Algorithm& algorithm(size_t policy) const { return *config(policy).algorithm; }
  const DataPlan& plan_of(size_t policy) const { return own_plans_[policy]; }
  /// For `count` environments that one thread will step together. Python's are spread over that many
  /// `processes`.
  EnvMaker env_maker(size_t count, bool for_trial = false, size_t processes = 1) const;
  /// Whether a new run starts with a trial of the environment.
  bool wants_trial() const;

  /// The name may be empty when there is one policy. Throws `UsageError` with the names that there are.
  size_t policy_named(std::string_view name) const;

  /// New instances of the config's callbacks, for one actor.
  CallbackList make_callbacks() const;
  /// What of its models only libtorch can run, or nothing.
  std::string why_libtorch() const;
  /// Why several learners cannot share its minibatches, or nothing.
  std::string why_one_learner() const;

  /// The run or checkpoint that a policy's first weights come from, and the key that says so; or two empty
  /// strings.
  std::pair<std::string, std::string> origin_of(size_t policy) const;

  NodePlan on(const NodeEntry& node) const;
  /// The node that a learner or a replay shard runs on.
  std::string learner_node(size_t rank) const;
  std::string shard_node(size_t index) const;

  /// A learner's device on its node, such as `cpu` or `cuda:1`.
  std::string device(size_t rank) const;
  /// Throws `UsageError` unless this machine has all of a node's. Only training needs them.
  void check_devices(const NodeEntry& node) const;
  /// The same for the first learner's node.
  void check_devices() const;
  /// Applies `[cuda]` to the process, unless the device is the CPU.
  void set_up_device(const std::string& device) const;

  /// What goes before the names of one policy's metrics: nothing when it is the only one.
  std::string metric_prefix(size_t policy) const {
    return policies.size() > 1 ? policies[policy].name + "/" : "";
  }

  EnvSpec env;
  Curriculum curriculum;
  std::map<std::string, size_t> history;  ///< The frames of each key of `env.history`.
  std::vector<PolicySpec> policies;
  std::vector<size_t> policy_of_agent;
  DataPlan plan;
  std::optional<double> step_seconds;  ///< What a Python environment's step took in this process's trial.
  std::optional<Trial>
      batched_trial;       ///< That of a vector environment, on the instance that gave its spaces.
  bool tried = false;      ///< Whether the settings have what a trial decided.
  std::string why_chosen;  ///< Under `auto`: see `AlgorithmChoice::reason`.

  struct LeagueSpec {
    size_t policy = 0;
    std::vector<std::vector<size_t>> sides;  ///< Each one's agents.
  };
  std::optional<LeagueSpec> league;

 private:
  void settle(std::unique_ptr<Config> config, std::optional<EnvSpec> known);
  /// For a config whose algorithm `chooses`.
  static std::shared_ptr<const RunSpec> choose(std::unique_ptr<Config> config, std::optional<EnvSpec> known);
  Task task() const;
  void read_env(std::optional<EnvSpec> known);
  Trial try_batched(std::unique_ptr<Env> made) const;
  void assign_policies();
  void choose_inputs();
  void check_inputs(const Config& own, size_t policy) const;
  void choose_images();
  RoundPlan choose_defaults();
  void choose_convolutions();
  void choose_sides();
  void size_global_state();
  void make_models();
  void choose_backend();
  bool uses_worker_device(const NodePlan& node) const;
  void check_placement() const;
  void check_plan() const;
  void plan_policy(size_t policy);

  std::unique_ptr<Config> config_;
  std::vector<std::unique_ptr<Config>> own_configs_;  ///< By policy; null where it has the run's.
  std::vector<DataPlan> own_plans_;
  std::shared_ptr<const RunSpec> factory_owner_;  ///< Unless it is this one.
};

/// The observation with only the `keys` that an option gives, if it gives any. Throws `UsageError`.
Space keys_seen(const Config& config, const char* option, const std::optional<std::vector<std::string>>& keys,
                const Space& observation);
/// A line on who sees what, unless all see everything.
std::string describe_inputs(const PolicySpec& policy);

/// Refuses lists of convolutions that differ in length, or have no image to work on.
void check_convolutions(const Config& config, bool has_images);

/// What `model.images` was before there was such an option: only an observation that is a `Space::image`.
std::vector<std::string> images_of_version_1(std::span<const PolicySpec> policies);

}  // namespace troupe
