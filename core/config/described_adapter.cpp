#include "core/config/described_adapter.hpp"

#include <nlohmann/json.hpp>

#include "core/algorithm/algorithm.hpp"
#include "core/config/config.hpp"
#include "core/envs/spec_json.hpp"

namespace troupe {
namespace {

using nlohmann::json;

constexpr size_t most_kinds = 64;

/// JSON has no infinity, and a bound that is null is none.
json without_infinities(const FreeTable& table) {
  std::string text = table.json;
  for (const std::string_view word : {"-Infinity", "Infinity"}) {
    // Of the same length, so that nothing has to move.
    const std::string null = fmt::format("{:{}}", "null", word.size());
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos;) text.replace(at, word.size(), null);
  }
  return json::parse(text, nullptr, false);
}

class Absentee final : public Env {
 public:
  explicit Absentee(std::vector<AgentSpec> agents) : agents_(std::move(agents)) {}

  EnvSpec spec() const override { return {agents_}; }
  void reset(Rng& rng, std::span<Agent> agents) override { step(rng, agents); }
  void step(Rng& /*rng*/, std::span<Agent> /*agents*/) override {
    fail("another program plays these episodes; `troupe act` gives it the trained policy's actions");
  }

 private:
  std::vector<AgentSpec> agents_;
};

Space described_space(const Config& config, const json& description, const std::string& key) {
  if (description.empty())
    config.refuse("env", "{} is missing; write it as {{ kind = \"discrete\", n = 2 }}", in_quotes(key));
  try {
    return space_from_json(description, in_quotes(key));
  } catch (const Error& error) {
    config.refuse(key, "{}", error.what());
  }
}

}  // namespace

Space stated_space(const Config& config, const FreeTable& table, const std::string& key) {
  return described_space(config, without_infinities(table), key);
}

std::unique_ptr<Env> unplayable_env(std::vector<AgentSpec> agents) {
  return std::make_unique<Absentee>(std::move(agents));
}

void DescribedAdapter::declare(Options& options) {
  options.add("env.observation", &observation_, "The observation space. Required without `kinds`.");
  options.add("env.action", &action_, "The action space. Required without `kinds`.");
  options.add("env.masked", &masked_, "Whether each observation comes with a mask of the allowed choices.");
  options.add("env.kinds", &kinds_,
              "In place of those three, a table of them for each kind of entity. Each kind is an agent, with "
              "a policy of its name.");
  options
      .add("env.max_episodes", &most_episodes_,
           "How many episodes may be open at once, for each worker or driver.")
      .within(1, 1e6);
}

std::unique_ptr<Env> DescribedAdapter::make() const {
  if (config->evaluation.enabled)
    config->refuse("env.id",
                   "Troupe cannot play another program's episodes, so there can be no [evaluation] or "
                   "offline algorithm");

  std::vector<NodeEntry> nodes = config->nodes.listed();
  nodes.push_back(config->nodes["any that is not listed"]);
  for (const NodeEntry& node : nodes) {
    const NodePlan own(*config, node);
    if (own.workers > 1)
      config->refuse("workers.count",
                     "a node has one worker, which takes all its episodes; set workers.count = 1");
    if (own.central_inference) {
      config->refuse(
          "workers.inference",
          "central inference is for environments that Troupe's workers step; remove \"workers.inference\"");
    }
  }
  if (config->league.enabled || (config->algorithm && config->algorithm->has_central_critic())) {
    config->refuse("env.id", "another program's episodes are each one entity's, so there can be no {}",
                   config->league.enabled ? "[league]" : "central critic");
  }
  return unplayable_env(agents());
}

std::vector<AgentSpec> DescribedAdapter::agents() const {
  const auto space = [&](const json& description, const std::string& key) {
    return described_space(*config, description, key);
  };
  const json kinds = without_infinities(kinds_);
  if (kinds.empty()) {
    return {{"agent", space(without_infinities(observation_), "env.observation"),
             space(without_infinities(action_), "env.action"), masked_}};
  }
  if (observation_.json != "{}" || action_.json != "{}" || masked_)
    config->refuse("env.kinds",
                   "each of env.kinds has its own observation, action and masked; move those there");
  if (!kinds.is_object() || kinds.size() > most_kinds)
    config->refuse("env.kinds", "env.kinds takes up to {} tables", most_kinds);
  std::vector<AgentSpec> agents;
  for (const auto& kind : kinds.items()) {
    const std::string key = "env.kinds." + kind.key();
    const auto plain = [](unsigned char c) { return (c < 128 && std::isalnum(c)) || c == '_' || c == '-'; };
    if (kind.key().empty() || !std::ranges::all_of(kind.key(), plain))
      config->refuse(key, "the kind {} may hold only letters, digits, _ and -", in_quotes(kind.key()));
    json rest = kind.value();
    if (!rest.is_object() || !rest.value("masked", json(false)).is_boolean())
      config->refuse(key, "{} must be a table, and its \"masked\" true or false", in_quotes(key));
    agents.push_back({kind.key(), space(rest["observation"], key + ".observation"),
                      space(rest["action"], key + ".action"), rest.value("masked", false)});
    for (const char* known : {"observation", "action", "masked"}) rest.erase(known);
    if (!rest.empty())
      config->refuse(key, "a kind has observation, action and masked, and not {}",
                     in_quotes(rest.begin().key()));
  }
  return agents;
}

}  // namespace troupe
