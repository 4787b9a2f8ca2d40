#pragma once

#include <memory>
#include <vector>

#include "core/config/config.hpp"
#include "core/learning/algorithm.hpp"

namespace troupe {

/// A config with all that follows from it. Every actor reads the same one, and none can change it.
class RunSpec {
 public:
  /// Makes one environment to learn its spaces, and checks the settings against them and against
  /// each other. Throws `UsageError`.
  static std::shared_ptr<const RunSpec> resolve(std::unique_ptr<Config> config);

  const Config& config() const { return *config_; }
  const Algorithm& algorithm() const { return *config_->algorithm; }
  std::unique_ptr<Env> make_env() const;

  /// What goes before the names of one policy's metrics: nothing when it is the only one.
  std::string metric_prefix(size_t policy) const {
    return policies.size() > 1 ? policies[policy].name + "/" : "";
  }

  EnvSpec env;
  std::vector<PolicySpec> policies;
  std::vector<size_t> policy_of_agent;
  DataPlan plan;

 private:
  void read_env();
  void assign_policies();
  void choose_backend();
  void check_plan() const;

  std::unique_ptr<Config> config_;
};

}  // namespace troupe
