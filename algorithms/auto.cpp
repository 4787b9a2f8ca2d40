// Chooses an algorithm from the spaces, the agents, the data and the number of steps. docs/algorithms/auto.md
// has the measurements behind each turn.

#include <nlohmann/json.hpp>

#include "algorithms/built_in.hpp"
#include "core/config/defaults.hpp"
#include "core/envs/adapter.hpp"
#include "core/offline/loading.hpp"
#include "core/support/json.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

/// Below these many steps, learning from replay is worth its time.
constexpr int64_t few_for_numbers = 500'000, few_for_choices = 300'000;
/// With fewer, its warm-up would take most of the run.
constexpr int64_t fewest_for_replay = 2000;
/// A simulator of this many copies has cheap steps, however few are asked for.
constexpr size_t many_copies = 64;

class Auto final : public Algorithm {
 public:
  Auto() { data_.needs_outcomes = false; }

  bool chooses() const override { return true; }
  bool offline() const override { return !data_.paths.empty() || !data_.teacher.empty(); }
  void declare(Options& options) override { data_.declare(options); }

  std::vector<AlgorithmChoice> candidates(const Config& config, const Task& task) const override {
    const bool only_data =
        offline() && (config.env.adapter == EnvAdapter::none || !task.env_steps || data_.paths.empty());
    std::vector<AlgorithmChoice> ranked = only_data ? for_data(config) : for_play(task);
    const auto for_the_task = ranked.front().settings;
    // Any of these may be the only one that has a setting which was given.
    for (const char* name : {"ppo", "sac", "dqn", "tqc", "td3", "xqc", "distill", "iql", "bc", "cql"}) {
      const bool may_play = !only_data || Registry<Algorithm>::find(name)->make()->offline();
      if (may_play && std::ranges::count(ranked, name, &AlgorithmChoice::name) == 0)
        ranked.push_back({name, "which takes these settings", for_the_task});
    }
    // Hindsight cannot be had with memory.
    for (size_t i = 0, count = for_the_task.empty() ? 0 : ranked.size(); i < count; ++i)
      ranked.push_back({ranked[i].name, "without hindsight"});
    return ranked;
  }

  DataPlan plan(const Config& /*config*/) const override { return offline_plan({}, data_); }
  ModelSpec model(const Config& /*config*/, const AgentSpec& /*agent*/) const override { stand_aside(); }
  std::unique_ptr<Policy> make_policy(const PolicyContext& /*context*/) const override { stand_aside(); }
  std::unique_ptr<Learner> make_learner(const LearnerContext& /*context*/) const override { stand_aside(); }

 private:
  [[noreturn]] static void stand_aside() { fail("auto only chooses another algorithm"); }

  std::vector<AlgorithmChoice> for_data(const Config& config) const {
    if (!data_.paths.empty() && parse_json(spaces_in_data(config, data_)).at("rewards") == false)
      return {{"bc", "for a data set without rewards"}};
    return {{"iql", "for a data set with rewards, and no steps to play"}};
  }

  std::vector<AlgorithmChoice> for_play(const Task& task) const {
    const bool is_continuous = task.continuous_actions > 0;
    const char* actions = is_continuous ? "continuous actions" : "discrete actions";
    const std::string steps =
        task.env_steps ? with_commas(*task.env_steps) + " steps" : "no limit on the steps";
    const auto replaying = [&](const std::string& reason,
                               const decltype(AlgorithmChoice::settings)& settings = {}) {
      std::vector<AlgorithmChoice> ranked;
      // XQC's networks can take over no other algorithm's policy.
      if (is_continuous && !task.pretrained && !task.is_small() &&
          task.env_steps.value_or(INT64_MAX) < few_for_numbers)
        ranked.push_back({"xqc", reason, settings});
      ranked.push_back({is_continuous ? "sac" : "dqn", reason, settings});
      return ranked;
    };
    if (task.league) return {{"ppo", "for a league, whose opponents change too fast for replay"}};
    if (offline()) return replaying(fmt::format("for {} with demonstrations", actions));
    if (task.env_steps.value_or(INT64_MAX) < fewest_for_replay)
      return {{"ppo", fmt::format("since {} would hardly start to fill replay", steps)}};
    if (task.has_goals)
      return replaying(fmt::format("with hindsight, for {} towards goals", actions),
                       {{"replay.hindsight", "0.8"}});
    if (task.agents > 1) return {{"ppo", "for several agents, whose learning makes replay stale"}};
    if (task.batched_copies >= many_copies)
      return {{"ppo", fmt::format("for a simulator of {} copies", task.batched_copies)}};
    if (task.env_steps.value_or(INT64_MAX) < (is_continuous ? few_for_numbers : few_for_choices))
      return replaying(fmt::format("for {} in only {}", actions, steps));
    return {{"ppo", fmt::format("for {} with {}", actions, steps)}};
  }

  OfflinePlan data_;
};

const bool registered = register_built_in<Auto>(
    "auto", "Chooses one of the others from the spaces, the agents, the data and the number of steps.");

}  // namespace
}  // namespace troupe
