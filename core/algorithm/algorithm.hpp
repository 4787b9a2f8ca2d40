#pragma once

#include <memory>

#include "core/algorithm/data_plan.hpp"
#include "core/algorithm/learner.hpp"
#include "core/algorithm/policy.hpp"
#include "core/support/registry.hpp"

namespace troupe {

class Config;
class Defaults;
struct Task;

/// An algorithm that would suit a task.
struct AlgorithmChoice {
  std::string name;
  std::string reason;  ///< It follows "chose NAME, ".
  /// Defaults for it, as keys and TOML.
  std::vector<std::pair<std::string, std::string>> settings = {};
};

/// An algorithm's options and factories. It supplies parts; the runtime owns the loops. One instance
/// serves a run, and once it is settled it is used from many threads and never changed.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  /// Changes the defaults of options that every algorithm has.
  virtual void set_defaults(Config& /*config*/) const {}
  /// Changes any defaults, once the spaces and the run's length are known. A config of version 1 goes
  /// without.
  virtual void suit(Defaults& /*defaults*/) const {}
  virtual void declare(Options& options) = 0;
  /// Whether it learns from a data set, so that the options about sampling do not apply.
  virtual bool offline() const { return false; }

  /// Whether it only stands for another. A run takes the first of its candidates that accepts the config.
  virtual bool chooses() const { return false; }
  virtual std::vector<AlgorithmChoice> candidates(const Config& /*config*/, const Task& /*task*/) const {
    return {};
  }

  /// Whether its trajectories need the column `global_state`.
  virtual bool has_central_critic() const { return false; }

  /// Keys of a Python environment's `info`, each of which its steps need as the column `info/KEY`.
  virtual std::vector<std::string> info_columns() const { return {}; }

  /// The saved run that its learners ask for actions, if there is one.
  virtual std::string teacher() const { return ""; }

  /// Once the settings are final, and before `plan`: works out what follows from them.
  virtual void settle(const Config& /*config*/) {}

  /// These two call `Config::refuse` for whatever the algorithm cannot do.
  virtual DataPlan plan(const Config& config) const = 0;
  virtual ModelSpec model(const Config& config, const AgentSpec& agent) const = 0;

  /// Last of all, for each policy that it serves. Throws `UsageError` if it could not.
  virtual void rehearse(const PolicySpec& /*policy*/) const {}

  /// Throws `Error` unless its learner can run on the device, such as `cuda:0`, on this machine.
  virtual void check_device(const std::string& device, Backend /*backend*/) const {
    if (device != "cpu") throw Error("it runs only on the CPU");
  }

  virtual std::unique_ptr<Policy> make_policy(const PolicyContext& context) const = 0;
  virtual std::unique_ptr<Learner> make_learner(const LearnerContext& context) const = 0;
};

/// Makes `T` available as `algorithm.name`, in place of any built-in one of that name.
template <class T>
bool register_algorithm(const std::string& name, const std::string& summary) {
  return Registry<Algorithm>::add<T>(name, summary);
}

}  // namespace troupe
