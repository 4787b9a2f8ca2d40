#include "net/cluster/agreement.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "core/config/recording.hpp"
#include "core/run/changes.hpp"
#include "core/run/inheritance.hpp"

namespace troupe::net {
namespace {

/// Under this are listed the keys that a release without them can do without.
constexpr const char* untouched_key = "(untouched)";
/// And under this, every key that the node's release has.
constexpr const char* known_key = "(known)";

bool lists(const SharedSettings& settings, const char* list, const std::string& key) {
  const auto found = settings.find(list);
  return found != settings.end() && found->second.find(" " + key + " ") != std::string::npos;
}

bool names_code(const std::string& key) {
  return key == "env.wrappers" || key == "model.torch";
}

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
                             "env.queue",
                             "env.when_full",
                             "env.flush_seconds",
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
    if (spec.config().is_untouched(option.key)) settings[untouched_key] += " " + option.key + " ";
    settings[known_key] += " " + option.key + " ";
  }
  // Whether it is `auto` changes no result, and is each node's own affair.
  if (settings.contains("workers.count"))
    settings["workers.count"] = std::to_string(spec.config().workers.count.number);
  const Nodes& nodes = spec.config().nodes;
  settings["the list of nodes"] = fmt::format("[{}]", fmt::join(nodes.names(), ", "));
  for (const NodeEntry& node : nodes.listed()) {
    settings["the roles of " + node.name] = "[" + node.role_names() + "]";
    if (node.own.workers)
      settings["the workers.count of " + node.name] = std::to_string(NodePlan(spec.config(), node).workers);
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

/// A line for each: its key, a space and its text. The key of a change has `!` before it, and the overrides
/// that give an algorithm's record have `=` in a key's place.
std::string derived_settings(const RunSpec& spec) {
  const Config& config = spec.config();
  std::string lines = fmt::format("config_version {}\n", config.version);
  for (const std::string& part :
       config.recording ? config.recording->overrides() : std::vector<std::string>())
    lines += "= " + part + "\n";
  for (const Option& option : config.options()) {
    const bool is_open =
        !config.given(option.key) || (config.was_kept(option.key) && !names_code(option.key));
    if (is_shared(option, spec) && is_open && !config.changed().contains(option.key))
      lines += option.key + " " + option.text() + "\n";
  }
  for (const auto& [key, before] : config.changed()) {
    const Option* option = config.options().find(key);
    if (!option || is_shared(*option, spec))
      lines += "!" + key + " " + config.text_of(key).value_or("") + "\n";
  }
  return lines;
}

std::vector<std::string> record_among(const std::string& settings) {
  std::vector<std::string> overrides;
  std::istringstream lines(settings);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("= record.")) overrides.push_back(line.substr(2));
  }
  return overrides;
}

std::shared_ptr<const RunSpec> with_derived(const std::shared_ptr<const RunSpec>& spec,
                                            const std::string& settings) {
  std::vector<Setting> derived;
  std::vector<std::string> changes;
  std::istringstream lines(settings);
  for (std::string key, text; std::getline(lines, key, ' ') && std::getline(lines, text);)
    key.starts_with('!') ? changes.push_back(fmt::format("{}={}", key.substr(1), text))
                         : derived.push_back({key, text});
  const std::vector<std::string> record = record_among(settings);
  const bool is_news = spec->config().recording && record != spec->config().recording->overrides();
  const auto adopted =
      adopt(is_news ? RunSpec::revise(spec, spec->config().copy(record)) : spec, std::move(derived));
  return changes.empty() ? adopted : with_changes(adopted, changes);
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
  const auto is_spare = [](const SharedSettings& newer, const SharedSettings& older, const std::string& key) {
    return lists(newer, untouched_key, key) && !lists(older, known_key, key);
  };
  const auto agreed = [&](const std::string& key) {
    return key.starts_with('(') || value(ones, key) == value(others, key) || is_spare(ones, others, key) ||
           is_spare(others, ones, key);
  };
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
