#include "net/cluster/same_envs.hpp"

#include <nlohmann/json.hpp>

#include "core/envs/env_sample.hpp"
#include "core/support/json.hpp"

namespace troupe::net {
namespace {

VectorEnv one_env_of(const RunSpec& spec) {
  VectorEnv envs(spec.env_maker(1, /*for_trial=*/true), spec.env, 1, spec.config().env.id);
  envs.follow(spec.curriculum);
  return envs;
}

}  // namespace

std::string sample_for_nodes(const RunSpec& spec) {
  const Config& config = spec.config();
  // A batched simulator is costly to start, and takes a seed only once.
  if (!spec.wants_trial() || spec.env.steps_together || config.nodes_are_local ||
      config.env.seeding == "never_repeats")
    return "";
  try {
    VectorEnv envs = one_env_of(spec);
    const EnvSample sample = sample_env(envs, config.env.action_scale);
    return sample.episodes.empty() ? "" : json_text(nlohmann::json(sample.episodes));
  } catch (const std::exception&) {
    return "";
  }
}

std::string env_difference(const RunSpec& spec, const std::string& sample, const std::string& head) try {
  if (sample.empty()) return "";
  VectorEnv envs = one_env_of(spec);
  return difference_from({parse_json(sample).get<std::vector<EnvSample::Rows>>()}, head, envs,
                         spec.config().env.action_scale);
} catch (const std::exception&) {
  return "";
}

}  // namespace troupe::net
