#include "net/cluster/agreement.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "core/run/inheritance.hpp"

namespace troupe::net {
namespace {

bool is_shared(const Option& option, const RunSpec& spec) {
  if (option.key == "cluster.timeout_seconds" || option.key == "stop.updates") return true;
  if (option.key == "stop.env_steps") return spec.plan.steps_per_update() > 0;
  constexpr std::array local{"cluster.",
                             "config_version",
                             "checkpoint.",
                             "report.",
                             "stop.",
                             "offline.",
                             "evaluation.every_env_steps",
                             "learners.device",
                             "learners.threads",
                             "env.listen",
                             "cuda.",
                             "workers.device",
                             "workers.inference",
                             "workers.max_restarts",
                             "workers.backoff_seconds"};
  return !option.is_path && option.applies() &&
         std::ranges::none_of(local, [&](const char* prefix) { return option.key.starts_with(prefix); });
}

}  // namespace

SharedSettings shared_settings(const RunSpec& spec) {
  SharedSettings settings;
  for (const Option& option : spec.config().options()) {
    if (is_shared(option, spec) && !option.text().empty()) settings[option.key] = option.text();
  }
  const Nodes& nodes = spec.config().nodes;
  settings["the list of nodes"] = fmt::format("[{}]", fmt::join(nodes.names(), ", "));
  for (const NodeEntry& node : nodes.listed()) {
    settings["the roles of " + node.name] = "[" + node.role_names() + "]";
    if (node.own.workers) settings["the workers.count of " + node.name] = std::to_string(*node.own.workers);
    if (node.own.learners)
      settings["the learners.count of " + node.name] = std::to_string(*node.own.learners);
  }
  for (const PolicySpec& policy : spec.policies) {
    settings["the shape of the policy " + policy.name] =
        fmt::format("{} to {} with {} parameters", policy.agent.observation.describe(),
                    policy.agent.action.describe(), policy.model.size());
  }
  return settings;
}

/// A line for each: its key, a space and its text.
std::string derived_settings(const RunSpec& spec) {
  const Config& config = spec.config();
  std::string lines = fmt::format("config_version {}\n", config.version);
  for (const Option& option : config.options()) {
    if (is_shared(option, spec) && !config.given(option.key))
      lines += option.key + " " + option.text() + "\n";
  }
  return lines;
}

std::shared_ptr<const RunSpec> with_derived(const std::shared_ptr<const RunSpec>& spec,
                                            const std::string& settings) {
  std::vector<Setting> derived;
  std::istringstream lines(settings);
  for (std::string key, text; std::getline(lines, key, ' ') && std::getline(lines, text);)
    derived.push_back({key, text});
  return adopt(spec, std::move(derived));
}

std::string differences(const std::string& one, const SharedSettings& ones, const std::string& other,
                        const SharedSettings& others) {
  constexpr size_t most_shown = 4;
  // The rest of the differences would only follow from these.
  std::vector<std::string> keys{"algorithm.name", "env.id"};
  const auto value = [](const SharedSettings& settings, const std::string& key) {
    const auto found = settings.find(key);
    return found == settings.end() ? "not set" : found->second;
  };
  const auto agreed = [&](const std::string& key) { return value(ones, key) == value(others, key); };
  if (std::ranges::all_of(keys, agreed)) {
    std::set<std::string> all;
    for (const auto& [key, text] : ones) all.insert(key);
    for (const auto& [key, text] : others) all.insert(key);
    keys.assign(all.begin(), all.end());
  }
  std::erase_if(keys, agreed);
  std::string text;
  for (size_t i = 0; i < std::min(keys.size(), most_shown); ++i) {
    text += fmt::format("{}{} is {:.200} on {} and {:.200} on {}", i > 0 ? "; " : "", keys[i],
                        value(ones, keys[i]), one, value(others, keys[i]), other);
  }
  return keys.size() > most_shown ? fmt::format("{}; and {} more", text, keys.size() - most_shown) : text;
}

}  // namespace troupe::net
