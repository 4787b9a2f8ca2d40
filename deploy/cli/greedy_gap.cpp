#include "deploy/cli/greedy_gap.hpp"

#include <fmt/format.h>

#include "core/rollout/evaluator.hpp"
#include "deploy/cli/console.hpp"

namespace troupe::cli {
namespace {

constexpr size_t fewest_training_episodes = 10;

/// By over a quarter, and by over three standard errors.
bool falls_short(std::span<const Episode> these, std::span<const Episode> those) {
  const auto moments = [](std::span<const Episode> episodes) {
    Moments returns(1);
    for (const Episode& episode : episodes) returns.add(&episode.total_return);
    return returns;
  };
  const Moments own = moments(these), other = moments(those);
  const double gap = other.mean(0) - own.mean(0);
  return gap > 0.25 * std::max(std::abs(own.mean(0)), std::abs(other.mean(0))) &&
         gap > 3 * std::sqrt(own.variance(0) / own.count() + other.variance(0) / other.count());
}

std::vector<Episode> play(const SavedRun& run, size_t episodes, Behaviour behaviour, int64_t seed,
                          int64_t most_steps) {
  Evaluator evaluator(*run.spec, seed, episodes, behaviour, most_steps);
  evaluator.begin(run.weights, 0, episodes);
  evaluator.advance(infinity);
  return evaluator.episodes();
}

}  // namespace

std::optional<double> check_greedy_gap(const SavedRun& run, std::span<const Episode> greedy, int64_t seed,
                                       int64_t most_steps) {
  const std::vector<Episode>& trained = run.training_episodes;
  if (run.spec->league || trained.size() < fewest_training_episodes || !falls_short(greedy, trained))
    return {};
  const std::vector<Episode> explored = play(run, greedy.size(), Behaviour::explore, seed, most_steps);
  if (!falls_short(greedy, explored)) return {};
  print_log(
      Severity::warning,
      fmt::format(
          "the policy scores {} when it acts greedily, and {} when it samples its actions as in training; "
          "use --actions explore, or deterministic=False in Python",
          shown_return(mean_return(greedy)), shown_return(mean_return(explored))));
  return mean_return(explored);
}

void check_greedy_gap(const std::shared_ptr<const RunSpec>& trained, const fs::path& folder) {
  const RunSpec& spec = *trained;
  constexpr size_t episodes = 8;
  constexpr int64_t longest_checked = 1000;
  if (!spec.wants_trial() || spec.env.steps_together || spec.league || !spec.plan.samples()) return;
  try {
    const SavedRun run = open_own_run(trained, folder, print_log);
    if (run.training_episodes.size() < fewest_training_episodes) return;
    const int64_t longest = std::ranges::max(run.training_episodes, {}, &Episode::length).length;
    if (longest > longest_checked) return;
    const int64_t seed = spec.config().seed;
    const int64_t most_steps = std::max<int64_t>(2 * longest, 250);
    check_greedy_gap(run, play(run, episodes, Behaviour::greedy, seed, most_steps), seed, most_steps);
  } catch (const Error& error) {
    print_log(Severity::info, fmt::format("the greedy policy could not be tried: {}", error.what()));
  }
}

}  // namespace troupe::cli
