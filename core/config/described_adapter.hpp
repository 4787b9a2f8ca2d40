#pragma once

#include "core/envs/adapter.hpp"

namespace troupe {

/// The space that the option `key` states. Throws `UsageError`.
Space stated_space(const Config& config, const FreeTable& table, const std::string& key);

/// It has the spaces, and throws if it is played.
std::unique_ptr<Env> unplayable_env(std::vector<AgentSpec> agents);

/// For episodes that somebody else plays, so that the config has to describe their spaces.
class DescribedAdapter : public EnvAdapter {
 public:
  void declare(Options& options) override;
  /// The environment has the spaces, and throws if it is played.
  std::unique_ptr<Env> make() const override;

  size_t most_episodes() const { return most_episodes_; }

 private:
  std::vector<AgentSpec> agents() const;

  FreeTable observation_, action_, kinds_;
  bool masked_ = false;
  size_t most_episodes_ = 4096;
};

}  // namespace troupe
