#include "core/config/described_adapter.hpp"

#include <nlohmann/json.hpp>

#include "core/config/config.hpp"
#include "core/envs/spec_json.hpp"

namespace troupe {
namespace {

class Absentee final : public Env {
 public:
  explicit Absentee(AgentSpec agent) : agent_(std::move(agent)) {}

  EnvSpec spec() const override { return {{agent_}}; }
  void reset(Rng& rng, std::span<Agent> agents) override { step(rng, agents); }
  void step(Rng& /*rng*/, std::span<Agent> /*agents*/) override {
    fail("another program plays these episodes; `troupe act` gives it the trained policy's actions");
  }

 private:
  AgentSpec agent_;
};

}  // namespace

void DescribedAdapter::declare(Options& options) {
  options.add("env.observation", &observation_, "The observation space. Required.");
  options.add("env.action", &action_, "The action space. Required.");
  options.add("env.masked", &masked_, "Whether each observation comes with a mask of the allowed choices.");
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
  return std::make_unique<Absentee>(
      AgentSpec{"agent", space("env.observation", observation_), space("env.action", action_), masked_});
}

Space DescribedAdapter::space(const std::string& key, const FreeTable& table) const {
  if (table.json == "{}")
    config->refuse("env", "{} is missing; write it as {{ kind = \"discrete\", n = 2 }}", in_quotes(key));
  try {
    // JSON has no infinity, and a bound that is null is none.
    std::string text = table.json;
    for (const std::string_view word : {"-Infinity", "Infinity"}) {
      // Of the same length, so that nothing has to move.
      const std::string null = fmt::format("{:{}}", "null", word.size());
      for (size_t at = 0; (at = text.find(word, at)) != std::string::npos;)
        text.replace(at, word.size(), null);
    }
    return space_from_json(nlohmann::json::parse(text, nullptr, false), in_quotes(key));
  } catch (const Error& error) {
    config->refuse(key, "{}", error.what());
  }
}

}  // namespace troupe
