#include "net/cluster/agreement.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "core/checkpoint/trust.hpp"
#include "core/config/recording.hpp"
#include "core/options/document.hpp"
#include "core/options/toml_key.hpp"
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

bool brings_code(const Setting& setting) {
  return !setting.text.empty() &&
         !foreign_code(Document(fmt::format("{} = {}", toml_key(setting.key), setting.text),
                                "the coordinator's settings", {}))
              .empty();
}

/// Those that count even when they are empty.
std::vector<std::string> tables_of(const Config& config) {
  std::vector<std::string> tables;
  if (config.evaluation.enabled) tables.emplace_back("evaluation");
  if (config.league.enabled) tables.emplace_back("league");
  for (const Config::PolicyEntry& policy : config.policies) tables.push_back("policies." + policy.name);
  return tables;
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
  settings["the environment's time limit"] = std::to_string(spec.env.time_limit);
  for (const PolicySpec& policy : spec.policies) {
    settings["the shape of the policy " + policy.name] =
        fmt::format("{} to {} with {} parameters", policy.agent.observation.describe(),
                    policy.agent.action.describe(), policy.model.size());
  }
  return settings;
}

/// A line for each: its key, a space and its text. The key of a change has `!` before it. The overrides
/// that give an algorithm's record have `=` in a key's place, and the name of a table has `+`.
std::string offered_settings(const RunSpec& spec) {
  const Config& config = spec.config();
  std::string lines = fmt::format("config_version {}\n", config.version);
  for (const std::string& part :
       config.recording ? config.recording->overrides() : std::vector<std::string>())
    lines += "= " + part + "\n";
  for (const std::string& table : tables_of(config)) lines += "+ " + table + "\n";
  for (const Option& option : config.options()) {
    if (is_shared(option, spec) && !config.changed().contains(option.key))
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

std::shared_ptr<const RunSpec> with_offered(const std::shared_ptr<const RunSpec>& spec,
                                            const std::string& settings) {
  const Config& own = spec->config();
  const std::vector<std::string> own_tables = tables_of(own);
  std::vector<Setting> offered;
  std::vector<std::string> changes, new_tables, additions = record_among(settings);
  if (!own.recording || additions == own.recording->overrides()) additions.clear();
  std::istringstream lines(settings);
  for (std::string key, text; std::getline(lines, key, ' ') && std::getline(lines, text);) {
    if (key.starts_with('!')) changes.push_back(fmt::format("{}={}", key.substr(1), text));
    if (key == "+" && text.find('=') == std::string::npos && std::ranges::count(own_tables, text) == 0)
      new_tables.push_back(text);
    if (!key.starts_with('!') && key != "+" && key != "=") offered.push_back({key, text});
  }
  std::erase_if(offered, brings_code);
  for (const std::string& table : new_tables) {
    additions.push_back(table + "={}");
    // A table may be unsound without its settings.
    for (const Setting& setting : offered) {
      if (setting.key.starts_with(table + ".") && !setting.text.empty() && !own.given(setting.key))
        additions.push_back(setting.key + "=" + setting.text);
    }
  }
  const auto adopted =
      adopt(additions.empty() ? spec : RunSpec::revise(spec, own.copy(additions)), std::move(offered));
  return changes.empty() ? adopted : with_changes(adopted, changes);
}

std::string config_for_joining(const RunSpec& spec) {
  constexpr std::array own_affairs{"checkpoint.", "report.",         "offline.teacher", "cluster.secret_file",
                                   "cluster.tls", "cluster.encrypt", "cluster.http"};
  const Config& config = spec.config();
  Document document(config.to_toml(), "config", {});
  std::string text;
  for (const Option& option : config.options()) {
    const bool names_the_kind = option.key == "algorithm.name" || option.key == "env.id";
    // The rest is offered for each session. An older release may not know it.
    if (!option.applies() || option.text().empty() ||
        (!names_the_kind && (!config.given(option.key) || config.is_untouched(option.key))) ||
        std::ranges::any_of(own_affairs, [&](const char* start) { return option.key.starts_with(start); }))
      continue;
    if (!option.key.starts_with("policies."))
      text += fmt::format("{} = {}\n", toml_key(option.key), option.text());
  }
  for (const Config::PolicyEntry& policy : config.policies) {
    for (const Option& option : config.options()) {
      if (option.key.starts_with("policies." + policy.name + ".") && !document.value(option.key).empty())
        text += fmt::format("{} = {}\n", toml_key(option.key), option.text());
    }
  }
  text += document.print("nodes");
  return config.recording ? text + config.recording->to_toml() : text;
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
