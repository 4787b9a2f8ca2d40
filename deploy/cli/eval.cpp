#include <fmt/format.h>

#include "core/checkpoint/saved_run.hpp"
#include "core/rollout/evaluator.hpp"
#include "core/run/evaluation_spec.hpp"
#include "core/run/preflight.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/greedy_gap.hpp"
#include "deploy/cli/video.hpp"

namespace troupe::cli {

int eval(const Arguments& arguments) {
  SavedRun run =
      open_saved_run(arguments.path, arguments.overrides, print_log, SavedRun::Use::playing, arguments.trust);
  const auto is_of_env = [](const std::string& set) {
    return set.starts_with("env.") && !set.starts_with("env.python");
  };
  // Whoever gives conditions of their own means those.
  if (std::ranges::none_of(arguments.overrides, is_of_env)) {
    if (auto other = evaluation_spec(*run.spec)) {
      print_log(Severity::info, "playing with evaluation.env = " + run.spec->config().evaluation.env.toml);
      run.spec = std::move(other);
    }
  }
  if (!arguments.video.empty()) write_video(run, arguments);
  warn_of_environment(*run.spec, print_log);
  const int64_t seed = arguments.seed.value_or(run.spec->config().seed);
  Evaluator evaluator(*run.spec, seed, arguments.episodes, arguments.behaviour);
  evaluator.begin(run.weights, 0, arguments.episodes);
  evaluator.advance(infinity);

  std::vector<double> returns;
  std::vector<int64_t> lengths;
  for (const Episode& episode : evaluator.episodes()) {
    returns.push_back(episode.total_return);
    lengths.push_back(episode.length);
  }
  const int64_t most_steps = run.spec->config().evaluation.max_episode_steps;
  if (const auto cut = std::ranges::count(lengths, most_steps);
      cut > 0 && most_steps != run.spec->env.time_limit) {
    print_log(Severity::warning, fmt::format("{} episodes were ended by evaluation.max_episode_steps, and "
                                             "count with the return that they had by then",
                                             cut));
  }
  std::vector<std::string> by_policy;
  by_policy.reserve(run.spec->policies.size());
  for (size_t p = 0; p < run.spec->policies.size(); ++p) {
    by_policy.push_back(fmt::format("{}:{}", in_quotes(run.spec->policies[p].name),
                                    evaluator.metrics()[run.spec->metric_prefix(p) + "evaluation_return"]));
  }
  const double successes = evaluator.metrics()["evaluation_success_rate"];
  const std::optional<double> exploring = arguments.behaviour == Behaviour::greedy
                                              ? check_greedy_gap(run, evaluator.episodes(), seed)
                                              : std::nullopt;
  print_result(fmt::format(
      R"({{"episodes":{},"episode_return":{},{}"success_rate":{},"policy_returns":{{{}}},"returns":[{}],"lengths":[{}]}})"
      "\n",
      returns.size(), mean_return(evaluator.episodes()),
      exploring ? fmt::format(R"("exploring_return":{},)", *exploring) : "",
      std::isnan(successes) ? "null" : fmt::format("{}", successes), fmt::join(by_policy, ","),
      fmt::join(returns, ","), fmt::join(lengths, ",")));
  return 0;
}

}  // namespace troupe::cli
